//! Bytes to text, in the one way that every reader uses.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::{Error, Result};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const BUFFER_BYTES: usize = 128 << 10;

/// Unpacks `source` if it is gzipped, drops a byte-order mark, and turns marked UTF-16 into UTF-8.
/// The readers in this crate expect their input to have come through here.
pub fn decode<'a>(mut source: impl Read + Send + 'a) -> io::Result<impl BufRead + Send + 'a> {
    let mut start = Vec::new();
    source.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut start)?;
    let gzipped = start == GZIP_MAGIC;
    let whole = Cursor::new(start).chain(source);
    let bytes: Box<dyn Read + Send> =
        if gzipped { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    Ok(BufReader::with_capacity(BUFFER_BYTES, text))
}

/// All of `text`, refused as soon as it passes `limit` bytes. Bytes that are not UTF-8 become U+FFFD.
pub fn read_all(text: impl Read, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    text.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(Error::input(format!(
            "the file is over the limit of {} MiB for its kind",
            limit >> 20
        )));
    }
    Ok(String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}
