//! Reads files as people save them: UTF-8 with or without a BOM, or UTF-16 from PowerShell.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use sandbox_core::{Error, ErrorKind, Limits};
use serde_json::value::RawValue;

use crate::spool::Spool;

fn invalid(message: impl Display) -> Error {
    Error::new(ErrorKind::InvalidInput, message.to_string())
}

fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Error {
    invalid(format_args!("cannot read {}: {error}; check the path", name(path)))
}

/// Opens a file, or for `-` standard input. Gives its size too, or 0 if that is not known.
pub(crate) fn open(path: &Path) -> Result<(Box<dyn Read + Send>, u64), Error> {
    if path == Path::new("-") {
        return Ok((Box::new(io::stdin()), 0));
    }
    let opened = File::open(path).and_then(|file| match file.metadata()? {
        metadata if metadata.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        metadata => Ok((Box::new(file) as _, metadata.len())),
    });
    opened.map_err(|error| unreadable(path, &error))
}

/// Drops a BOM, and turns UTF-16 into UTF-8. Anything else passes unchanged, to be checked later.
pub(crate) fn decoded(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// Says what is wrong with bytes that should be text, and on which line.
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str, (usize, &'static str)> {
    if bytes.iter().take(4).any(|&byte| byte == 0) {
        return Err((1, "it is binary, or UTF-16 without a BOM; save it as UTF-8"));
    }
    str::from_utf8(bytes).map_err(|error| {
        let before = &bytes[..error.valid_up_to()];
        (before.split(|&byte| byte == b'\n').count(), "it is not UTF-8; save it as UTF-8")
    })
}

/// Reads what a request is made of, refusing early what could not fit.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reader(pub(crate) Limits);

impl Reader {
    pub(crate) async fn bytes(self, path: &Path) -> Result<Vec<u8>, Error> {
        let path = path.to_owned();
        // On a thread of its own, so that a signal is heard while a pipe is silent.
        let read = tokio::task::spawn_blocking(move || self.read(&path)).await;
        read.map_err(invalid)?
    }

    fn read(self, path: &Path) -> Result<Vec<u8>, Error> {
        let limit = Limits::MAX_REQUEST_BYTES.min(self.0.memory_mb() << 20);
        let (source, size) = open(path)?;
        if size <= limit {
            let (mut spool, failed) = (Spool::for_size(size), |error| unreadable(path, &error));
            if io::copy(&mut source.take(limit + 1), &mut spool).map_err(failed)? <= limit {
                return spool.into_bytes().map_err(failed);
            }
        }
        let size =
            if size > 0 { format!("{} MB,", size.div_ceil(1 << 20)) } else { "too large:".into() };
        let why = match limit {
            Limits::MAX_REQUEST_BYTES => {
                "the fixed limit of 256 MB; split or compress it".to_owned()
            }
            _ => format!("the memory limit of {} MB; raise it with --memory", limit >> 20),
        };
        Err(Error::new(ErrorKind::InputTooLarge, format!("{} is {size} over {why}", name(path))))
    }

    pub(crate) async fn text(self, path: &Path) -> Result<String, Error> {
        let mut text = Vec::new();
        let bytes = io::Cursor::new(self.bytes(path).await?);
        decoded(bytes).read_to_end(&mut text).map_err(|e| unreadable(path, &e))?;
        utf8(&text)
            .map(String::from)
            .map_err(|(line, why)| invalid(format_args!("{}, line {line}: {why}", name(path))))
    }

    pub(crate) async fn json(self, path: &Path) -> Result<Box<RawValue>, Error> {
        let text = self.text(path).await?;
        serde_json::from_str(&text).map_err(|error| {
            let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
            let remedy = match line.get(error.column().saturating_sub(1)..) {
                Some(rest) if rest.starts_with("NaN") || rest.starts_with("Infinity") => {
                    "JSON has no NaN or Infinity, so write null or a string"
                }
                _ => "fix it, or send a file that is not JSON with --file",
            };
            invalid(format_args!("{} is not one JSON value: {error}; {remedy}", name(path)))
        })
    }
}
