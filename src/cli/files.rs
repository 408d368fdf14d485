//! Opening inputs and replacing outputs.

use std::fs::{self, File};
use std::io::ErrorKind::{BrokenPipe, FileTooLarge, QuotaExceeded, StorageFull};
use std::io::{self, BufRead, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use atomic_write_file::AtomicWriteFile;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::progress;
use crate::text;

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
        return Ok(progress::watch(io::stdin(), name(path), None));
    }
    let file = File::open(path)?;
    let about = file.metadata()?;
    Ok(progress::watch(file, name(path), about.is_file().then_some(about.len())))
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
    if fs::metadata(path).is_ok_and(|old| !old.is_file()) {
        // A device or a pipe must stay what it is.
        return write_through(File::create(path).with_context(cannot_write)?, gzip, content);
    }
    // Following a link keeps it a link.
    let target =
        fs::canonicalize(path).or_else(|_| std::path::absolute(path)).with_context(cannot_write)?;
    let mut options = AtomicWriteFile::options();
    // Root in a container or on NFS may be forbidden to give a file away.
    #[cfg(unix)]
    atomic_write_file::unix::OpenOptionsExt::preserve_owner(&mut options, false);
    let mut new = options.open(target).with_context(cannot_write)?;
    let result = write_through(&mut new, gzip, content).map_err(|error| {
        // `content` may also fail on what it reads.
        match system_error(&error) {
            Some(StorageFull | QuotaExceeded | FileTooLarge) => error.context(cannot_write()),
            _ => error,
        }
    })?;
    new.commit().with_context(cannot_write)?;
    Ok(result)
}

pub(super) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    system_error(error) == Some(BrokenPipe)
}

fn system_error(error: &anyhow::Error) -> Option<io::ErrorKind> {
    error.chain().find_map(|cause| match cause.downcast_ref() {
        Some(crate::Error::Io(io)) => Some(io.kind()),
        _ => cause.downcast_ref().map(io::Error::kind),
    })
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
