//! Traffic: step logs, request traces and the scheduler that turns one into the other.
//!
//! [`Replay`] needs no features. With `formats`, `Reader` turns files of any known format into one
//! [`Histogram`](crate::Histogram).

#[cfg(feature = "formats")]
pub(crate) mod events;
#[cfg(feature = "formats")]
pub(crate) mod json_stream;
#[cfg(feature = "formats")]
mod lines;
mod note;
#[cfg(feature = "formats")]
mod number;
mod options;
#[cfg(feature = "formats")]
mod read;
mod replay;
mod step;
#[cfg(feature = "formats")]
pub(crate) mod table;
mod trace;

pub use note::{Dropped, Note};
pub use options::{Counting, Options, TimeUnit, Wanted};
#[cfg(feature = "formats")]
pub use read::{Reader, read_trace, write_histogram, write_steps};
pub use replay::{MAX_CACHED_BLOCKS, MAX_RANKS, MAX_REQUEST_TOKENS, Replay};
pub use step::{Prefill, Step};
pub use trace::{MAX_HASH_IDS, MAX_REQUESTS, Request, Trace};
pub(crate) use trace::{SCRAMBLE_STRIDE, scramble};
