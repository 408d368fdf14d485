//! Filling the caller's buffer up to a bucket. Nothing here allocates, and nothing is ever cut short.

use std::iter::repeat_n;

/// Why a batch does not fit. The buffer is left as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum PadError {
    /// There are more `tokens` than the bucket's `size`.
    #[error("{tokens} tokens do not fit a bucket of {size}")]
    Tokens { tokens: usize, size: u64 },
    /// There are more `rows` than the bucket's `batch`.
    #[error("{rows} rows do not fit a batch of {batch}")]
    Rows { rows: usize, batch: u64 },
    /// The row at index `row` has more `tokens` than the bucket's `width`.
    #[error("row {row} has {tokens} tokens, which do not fit a width of {width}")]
    Width { row: usize, tokens: usize, width: u64 },
    /// The buffer's `length` is less than the `needed` places of the bucket.
    #[error("the bucket needs {needed} places and the buffer has {length}")]
    Buffer { needed: u64, length: usize },
}

/// Writes the tokens of all `requests` end to end, then `filler` up to `size`. Returns the part that was written.
///
/// ```
/// let mut buffer = [9; 8];
/// let padded = padplan::runtime::pad_tokens(&mut buffer, &[&[1, 2][..], &[3]], 4, 0)?;
/// assert_eq!(padded, [1, 2, 3, 0]);
/// # Ok::<(), padplan::runtime::PadError>(())
/// ```
pub fn pad_tokens<'a, T: Copy>(
    buffer: &'a mut [T],
    requests: &[impl AsRef<[T]>],
    size: u64,
    filler: T,
) -> Result<&'a mut [T], PadError> {
    let padded = front(buffer, size)?;
    let tokens = requests.iter().fold(0, |sum, request| request.as_ref().len().saturating_add(sum));
    if tokens > padded.len() {
        return Err(PadError::Tokens { tokens, size });
    }
    let mut written = 0;
    for request in requests.iter().map(AsRef::as_ref) {
        padded[written..][..request.len()].copy_from_slice(request);
        written += request.len();
    }
    padded[written..].fill(filler);
    Ok(padded)
}

/// Writes a `batch` x `width` matrix, row by row, with `filler` after each row and below the last.
/// Returns the part that was written.
///
/// ```
/// let mut buffer = [9; 8];
/// let padded = padplan::runtime::pad_rows(&mut buffer, &[&[1, 2][..], &[3]], 3, 2, 0)?;
/// assert_eq!(padded, [1, 2, 3, 0, 0, 0]);
/// # Ok::<(), padplan::runtime::PadError>(())
/// ```
pub fn pad_rows<'a, T: Copy>(
    buffer: &'a mut [T],
    rows: &[impl AsRef<[T]>],
    batch: u64,
    width: u64,
    filler: T,
) -> Result<&'a mut [T], PadError> {
    let padded = front(buffer, batch.saturating_mul(width))?;
    missing_rows(rows.len(), batch)?;
    let lengths = rows.iter().map(|row| row.as_ref().len());
    if let Some((row, tokens)) = lengths.enumerate().find(|&(_, tokens)| tokens as u64 > width) {
        return Err(PadError::Width { row, tokens, width });
    }
    let mut rest = &mut *padded;
    for row in rows.iter().map(AsRef::as_ref) {
        let (line, below) = rest.split_at_mut(width as usize);
        line[..row.len()].copy_from_slice(row);
        line[row.len()..].fill(filler);
        rest = below;
    }
    rest.fill(filler);
    Ok(padded)
}

/// The `rows`, and then the one `filler` again and again until there are `batch`.
pub fn with_filler_rows<'a, R>(
    rows: &'a [R],
    batch: u64,
    filler: &'a R,
) -> Result<impl Iterator<Item = &'a R> + Clone, PadError> {
    Ok(rows.iter().chain(repeat_n(filler, missing_rows(rows.len(), batch)?)))
}

fn missing_rows(rows: usize, batch: u64) -> Result<usize, PadError> {
    let places = usize::try_from(batch).unwrap_or(usize::MAX);
    places.checked_sub(rows).ok_or(PadError::Rows { rows, batch })
}

fn front<T>(buffer: &mut [T], needed: u64) -> Result<&mut [T], PadError> {
    let length = buffer.len();
    let front = usize::try_from(needed).ok().and_then(|needed| buffer.get_mut(..needed));
    front.ok_or(PadError::Buffer { needed, length })
}
