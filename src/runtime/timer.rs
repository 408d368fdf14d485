//! The one place that reads a clock.

use std::time::{Duration, Instant, SystemTime};

/// Measures latency on the monotonic clock, and can place it in calendar time.
#[derive(Clone, Copy, Debug)]
pub struct Timer {
    started: Instant,
    since_epoch: Duration,
}

impl Timer {
    /// Starts now.
    pub fn start() -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { started: Instant::now(), since_epoch }
    }

    /// Runs `work`, and returns its result and how long it took.
    pub fn time<T>(work: impl FnOnce() -> T) -> (T, Duration) {
        let timer = Self::start();
        (work(), timer.elapsed())
    }

    /// The time since the start.
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// The start, counted from the Unix epoch.
    pub fn started_at(&self) -> Duration {
        self.since_epoch
    }

    /// Now, in microseconds from the Unix epoch. It never goes back, even if the system's clock is set.
    pub fn epoch_micros(&self) -> u64 {
        (self.since_epoch + self.elapsed()).as_micros() as u64
    }
}
