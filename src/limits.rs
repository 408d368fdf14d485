//! Bounds on input, set far above real use so that a mistake is refused before it costs time or memory.

use crate::{Error, Result};

/// The largest size on any axis. The product of two sizes always fits in a `u64`.
pub const MAX_SIZE: u64 = i32::MAX as u64;

/// The most buckets in a plan, and the most rungs in a ladder.
pub const MAX_BUCKETS: u64 = 4_000_000;

/// The longest line of a log or table, in bytes.
pub const MAX_LINE_BYTES: u64 = 16 << 20;

/// The largest config or launch script, in bytes.
pub const MAX_SETTINGS_BYTES: u64 = 4 << 20;

/// The largest file that is read whole: a plan, a bucket file, a histogram or a layer profile, in bytes.
pub const MAX_FILE_BYTES: u64 = 400 << 20;

/// Passes `asked` through if it is within `limit`.
#[inline]
pub(crate) fn at_most(what: &str, asked: u64, limit: u64) -> Result<u64> {
    if asked > limit {
        return Err(Error::TooLarge { what: what.to_owned(), asked, limit });
    }
    Ok(asked)
}

/// Passes `value` through if it is a size of at least 1.
pub(crate) fn at_least_one(name: &str, value: u64) -> Result<u64> {
    if value == 0 {
        return Err(Error::setting(name, "must be at least 1, not 0"));
    }
    at_most(name, value, MAX_SIZE)
}

/// Like [`at_least_one`], for a size that may be left out.
pub(crate) fn at_least_one_if_set(name: &str, value: Option<u64>) -> Result<Option<u64>> {
    value.map(|value| at_least_one(name, value)).transpose()
}
