//! Numbers as programs and spreadsheets write them, read exactly or refused.

use std::borrow::Cow;
use std::cell::Cell;

use crate::limits::MAX_SIZE;

const NOT_A_NUMBER: &str = "is not a number";
const AMBIGUOUS: &str =
    "could have a thousands separator or a decimal mark; write numbers without separators";
const GROUP_MARKS: [char; 7] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '\u{2019}', '_'];

/// Why a text is not the number that was wanted: the end of a sentence that starts with the text.
pub(super) type Fault = &'static str;

/// What is known of the way one file writes numbers.
#[derive(Clone, Debug)]
pub(super) struct Notation {
    delimiter: u8,
    decimal_mark: Cell<Option<char>>,
    /// A number that could have had a fraction was written without one.
    saw_no_fraction: Cell<bool>,
}

impl Notation {
    /// For a table with this delimiter, which hints at the locale. JSON is like a table of commas.
    pub(super) fn new(delimiter: u8) -> Self {
        Self { delimiter, decimal_mark: Cell::new(None), saw_no_fraction: Cell::new(false) }
    }

    /// A whole number from 0 to [`MAX_SIZE`].
    #[inline]
    pub(super) fn size(&self, text: &[u8]) -> Result<u64, Fault> {
        match self.count(text)? {
            size @ ..=MAX_SIZE => Ok(size),
            _ => Err("is over the limit of 2147483647"),
        }
    }

    /// A whole number that is not negative.
    #[inline]
    pub(super) fn count(&self, text: &[u8]) -> Result<u64, Fault> {
        digits(text).map_or_else(|| self.spelled_count(text), Ok)
    }

    #[cold]
    fn spelled_count(&self, text: &[u8]) -> Result<u64, Fault> {
        match scaled(&self.plain(text, true)?, 0)? {
            (_, false) => Err("is not a whole number"),
            (..0, _) => Err("is negative"),
            (count, _) => u64::try_from(count).map_err(|_| "is too large"),
        }
    }

    /// The number times ten to the `power`, without what is then left of its fraction.
    pub(super) fn scaled(&self, text: &[u8], power: i32) -> Result<i128, Fault> {
        match digits(text) {
            Some(whole) => {
                self.saw_no_fraction.set(true);
                Ok(i128::from(whole) * 10i128.pow(power as u32))
            }
            None => Ok(scaled(&self.plain(text, false)?, power)?.0),
        }
    }

    /// A finite number.
    pub(super) fn float(&self, text: &[u8]) -> Result<f64, Fault> {
        let number = self.plain(text, false)?.parse::<f64>();
        number.ok().filter(|number| number.is_finite()).ok_or(NOT_A_NUMBER)
    }

    /// Whether the one `mark` in a number such as 1,024 separates thousands, or else starts the fraction.
    fn separates_thousands(&self, mark: char, whole: bool) -> Result<bool, Fault> {
        match (mark, self.delimiter, self.decimal_mark.get()) {
            (',', _, Some('.')) => Ok(true),
            (',', b',', None) if whole => Ok(true),
            _ if whole => Err(AMBIGUOUS),
            ('.', b';', None) if self.saw_no_fraction.get() => Err(AMBIGUOUS),
            ('.', ..) | (_, b';', _) | (.., Some(_)) => Ok(false),
            _ => Err(AMBIGUOUS),
        }
    }

    /// The text without thousands separators, and with a point as its decimal mark.
    fn plain<'a>(&self, text: &'a [u8], whole: bool) -> Result<Cow<'a, str>, Fault> {
        let text = str::from_utf8(text).map_err(|_| NOT_A_NUMBER)?.trim();
        if text.is_empty() {
            return Err("is empty, and a number is needed");
        }
        let last_mark = text.rfind(['.', ',']).map(|at| (at, char::from(text.as_bytes()[at])));
        let decimal = match last_mark {
            Some((at, mark)) if text[..at].contains(mark) => None,
            Some((_, mark))
                if is_grouped(text, mark) && self.separates_thousands(mark, whole)? =>
            {
                None
            }
            _ => last_mark,
        };
        if !whole && last_mark.is_none() {
            self.saw_no_fraction.set(true);
        }
        let (integer, fraction) =
            decimal.map_or((text, ""), |(at, _)| (&text[..at], &text[at + 1..]));
        if let Some((_, last)) = last_mark {
            let mark = if decimal.is_some() == (last == '.') { '.' } else { ',' };
            if self.decimal_mark.replace(Some(mark)).is_some_and(|before| before != mark) {
                return Err("uses points and commas unlike the numbers before it");
            }
        }
        let is_group_mark = |c: &char| matches!(c, '.' | ',') || GROUP_MARKS.contains(c);
        match (integer.chars().find(is_group_mark), decimal) {
            (None, None | Some((_, '.'))) => Ok(text.into()),
            (None, _) => Ok(format!("{integer}.{fraction}").into()),
            (Some(mark), _) if is_grouped(integer, mark) => {
                Ok(format!("{}.{fraction}", integer.replace(mark, "")).into())
            }
            _ => Err(NOT_A_NUMBER),
        }
    }
}

/// The value of nothing but digits.
#[inline]
pub(super) fn digits(text: &[u8]) -> Option<u64> {
    if text.is_empty() || text.len() > 19 {
        return None;
    }
    text.iter().try_fold(0, |value, byte| {
        let digit = byte.wrapping_sub(b'0');
        (digit < 10).then(|| value * 10 + u64::from(digit))
    })
}

/// Whether `mark` could be the thousands separator of `text`.
fn is_grouped(text: &str, mark: char) -> bool {
    let mut groups = text.trim_start_matches(['+', '-']).split(mark).map(str::as_bytes);
    let first = groups.next().unwrap_or_default();
    matches!(first, [b'1'..=b'9', ..] if first.len() <= 3 && digits(first).is_some())
        && groups.all(|group| group.len() == 3 && digits(group).is_some())
}

/// A plain decimal times ten to the `power`, and whether nothing was cut from it.
fn scaled(text: &str, power: i32) -> Result<(i128, bool), Fault> {
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => {
            (mantissa, exponent.parse::<i16>().map_err(|_| NOT_A_NUMBER)?)
        }
        None => (text, 0),
    };
    let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
    let (integer, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let all = || integer.bytes().chain(fraction.bytes());
    if all().next().is_none() || !all().all(|byte| byte.is_ascii_digit()) {
        return Err(NOT_A_NUMBER);
    }
    let kept = (integer.len() as i64 + i64::from(exponent) + i64::from(power)).max(0) as usize;
    let mut leading = all().chain(std::iter::repeat(b'0')).take(kept);
    let value = leading
        .try_fold(0i128, |value, byte| value.checked_mul(10)?.checked_add((byte - b'0').into()))
        .ok_or("is too large")?;
    let exact = all().skip(kept).all(|byte| byte == b'0');
    Ok((if mantissa.starts_with('-') { -value } else { value }, exact))
}

/// A value as a message quotes it.
pub(super) fn quoted(text: &[u8]) -> String {
    const SHOWN: usize = 60;
    let start = String::from_utf8_lossy(&text[..text.len().min(SHOWN)]);
    format!("{:?}{}", start.trim(), if text.len() > SHOWN { "..." } else { "" })
}
