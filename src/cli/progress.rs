//! The progress of a long read, on a terminal.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// Shorter input is read before anyone could look at a progress bar.
const SHOWN_FROM_BYTES: u64 = 8 << 20;
const TICK: Duration = Duration::from_millis(200);

struct Watched<R> {
    input: R,
    bar: ProgressBar,
}

/// `input`, showing how much of it has been read. A pipe has no `length`.
pub(super) fn watch(
    input: impl Read + Send + 'static,
    name: String,
    length: Option<u64>,
) -> Box<dyn Read + Send> {
    if !io::stderr().is_terminal() {
        return Box::new(input);
    }
    let style = ProgressStyle::with_template(match length {
        Some(_) => "{msg} {wide_bar} {bytes}/{total_bytes} {elapsed}",
        None => "{msg} {bytes} {elapsed}",
    });
    let Ok(style) = style else { return Box::new(input) };
    let bar = ProgressBar::with_draw_target(length, ProgressDrawTarget::hidden())
        .with_style(style)
        .with_message(name)
        .with_finish(ProgressFinish::AndClear);
    Box::new(Watched { input, bar })
}

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let (before, read) = (self.bar.position(), self.input.read(out)?);
        self.bar.inc(read as u64);
        if (before..self.bar.position()).contains(&SHOWN_FROM_BYTES) {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
            // The time runs on while a trace that has been read is replayed.
            self.bar.enable_steady_tick(TICK);
        }
        Ok(read)
    }
}
