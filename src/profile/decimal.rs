//! Timestamps as exact decimals. Microseconds since the epoch leave a float no room for nanoseconds.

use std::fmt;

/// `digits / 10^places`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Decimal {
    digits: i128,
    places: u32,
}

/// The most places for which `10^places` fits in the digits.
const MAX_PLACES: u32 = 38;

impl Decimal {
    /// Reads a JSON number, in quotes or not. None if it is no number or has too many digits.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim_matches('"');
        let (number, exponent) = match text.split_once(['e', 'E']) {
            Some((number, exponent)) => (number, exponent.parse::<i32>().ok()?),
            None => (text, 0),
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let unsigned = whole.strip_prefix('-').unwrap_or(whole);
        let size = unsigned.chars().chain(fraction.chars()).try_fold(0_i128, |size, digit| {
            size.checked_mul(10)?.checked_add(digit.to_digit(10)?.into())
        });
        let size = size.filter(|_| !unsigned.is_empty())?;
        let digits = if unsigned.len() < whole.len() { -size } else { size };
        let places = i32::try_from(fraction.len()).ok()?.checked_sub(exponent)?;
        match u32::try_from(places) {
            Ok(places) => Some(Self { digits, places }).filter(|_| places <= MAX_PLACES),
            Err(_) => Some(Self { digits: scale(digits, places.unsigned_abs())?, places: 0 }),
        }
    }

    /// This divided by 1000, without zeros at the end of its fraction.
    pub fn thousandth(self) -> Option<Self> {
        let Self { mut digits, mut places } = self;
        places += 3;
        while places > 0 && digits % 10 == 0 {
            (digits, places) = (digits / 10, places - 1);
        }
        (places <= MAX_PLACES).then_some(Self { digits, places })
    }

    pub fn minus(self, other: Self) -> Option<Self> {
        let places = self.places.max(other.places);
        let [ours, theirs] = [self, other].map(|each| scale(each.digits, places - each.places));
        Some(Self { digits: ours?.checked_sub(theirs?)?, places })
    }
}

fn scale(digits: i128, places: u32) -> Option<i128> {
    digits.checked_mul(10_i128.checked_pow(places)?)
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (size, unit) = (self.digits.unsigned_abs(), 10_u128.pow(self.places));
        let sign = if self.digits < 0 { "-" } else { "" };
        match self.places as usize {
            0 => write!(f, "{sign}{size}"),
            places => write!(f, "{sign}{}.{:0places$}", size / unit, size % unit),
        }
    }
}
