//! Opening inputs and replacing outputs.

use std::fs::{self, File};
use std::io::{self, BufRead, BufWriter, IsTerminal, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::text;

/// Shorter files are read before anyone could look at a progress bar.
const PROGRESS_FROM_BYTES: u64 = 8 << 20;
const BUFFER_BYTES: usize = 128 << 10;

/// The name of an input in messages.
pub(crate) fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() }
}

/// Opens `path` (`-` is standard input) as text and hands it to `reader`. Errors carry the file's name.
pub(crate) fn read<T>(
    path: &Path,
    reader: impl FnOnce(&mut (dyn BufRead + Send)) -> crate::Result<T>,
) -> Result<T> {
    let result = || reader(&mut text::decode(open(path)?)?);
    result().with_context(|| name(path))
}

/// Like [`read`], for a file that is parsed whole and may hold up to `limit` bytes.
pub(crate) fn parse<T>(
    path: &Path,
    limit: u64,
    parser: impl FnOnce(&str) -> crate::Result<T>,
) -> Result<T> {
    read(path, |input| parser(&text::read_all(input, limit)?))
}

fn open(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    let file = File::open(path)?;
    let bytes = file.metadata()?.len();
    if bytes < PROGRESS_FROM_BYTES || !io::stderr().is_terminal() {
        return Ok(Box::new(file));
    }
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}")
        .map_err(io::Error::other)?;
    let bar = ProgressBar::new(bytes)
        .with_style(style)
        .with_message(name(path))
        .with_finish(ProgressFinish::AndClear);
    Ok(Box::new(bar.wrap_read(file)))
}

/// Writes to standard output, or to a file that replaces `path` only once it is whole. A `.gz` name is gzipped.
pub(crate) fn write<T>(
    path: Option<&Path>,
    content: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    let Some(path) = path.filter(|&path| path != Path::new("-")) else {
        return write_through(io::stdout().lock(), false, content);
    };
    let cannot_write = || format!("cannot write {}", path.display());
    let gzip = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        // A device or a pipe must stay what it is.
        return write_through(File::create(path).with_context(cannot_write)?, gzip, content);
    }
    // Following a link keeps it a link.
    let target =
        fs::canonicalize(path).or_else(|_| std::path::absolute(path)).with_context(cannot_write)?;
    let new = tempfile::Builder::new()
        .prefix(".padplan-")
        .make_in(target.parent().unwrap_or(&target), |name| File::create_new(name))
        .with_context(cannot_write)?;
    let result = write_through(new.as_file(), gzip, content)?;
    if let Some(old) = old {
        new.as_file().set_permissions(old.permissions()).with_context(cannot_write)?;
    }
    new.persist(&target).map_err(|failure| failure.error).with_context(cannot_write)?;
    Ok(result)
}

fn write_through<T>(
    sink: impl Write,
    gzip: bool,
    content: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    fn buffered<T>(
        sink: &mut dyn Write,
        content: impl FnOnce(&mut dyn Write) -> Result<T>,
    ) -> Result<T> {
        let mut buffer = BufWriter::with_capacity(BUFFER_BYTES, sink);
        let result = content(&mut buffer)?;
        buffer.flush().context("cannot write the output")?;
        Ok(result)
    }
    if !gzip {
        return buffered(&mut { sink }, content);
    }
    let mut encoder = GzEncoder::new(sink, Compression::fast());
    let result = buffered(&mut encoder, content)?;
    encoder.finish().context("cannot write the output")?;
    Ok(result)
}
