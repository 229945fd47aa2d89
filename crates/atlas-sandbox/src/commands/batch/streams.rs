//! A thread that reads lines and one that writes them, so that a stalled pipe stalls nothing else.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    path::PathBuf,
    thread,
};

use sandbox_core::{Error, ErrorKind, Limits};
use tokio::sync::{mpsc, watch};

use super::line::Line;
use crate::{context::Context, spool::Spool, text};

pub(super) fn read(
    source: impl Read + Send + 'static,
    path: PathBuf,
) -> mpsc::Receiver<Result<Line, Error>> {
    let (lines, receiver) = mpsc::channel(1);
    thread::spawn(move || {
        let mut source = BufReader::new(text::decoded(source));
        let mut number = 0;
        while let Some(line) = next_line(&mut source, &mut number).transpose() {
            let failed = line.is_err();
            if lines.blocking_send(line.map_err(|error| text::unreadable(&path, &error))).is_err()
                || failed
            {
                return;
            }
        }
    });
    receiver
}

fn next_line(source: &mut impl BufRead, number: &mut u64) -> io::Result<Option<Line>> {
    loop {
        *number += 1;
        let mut spool = Spool::default();
        let size = copy_line(source, &mut spool)?;
        if size == 0 {
            return Ok(None);
        }
        if size > Limits::MAX_REQUEST_BYTES {
            let size = size.div_ceil(1 << 20);
            let message =
                format!("it is {size} MB, over the fixed limit of 256 MB; split the input");
            let error = Error::new(ErrorKind::InputTooLarge, message);
            return Ok(Some(Line::refused(*number, 0, error)));
        }
        let bytes = spool.into_bytes()?;
        if !bytes.trim_ascii().is_empty() {
            return Ok(Some(Line::parse(*number, bytes)));
        }
    }
}

/// Returns the line's size. What is past the limit is only counted.
fn copy_line(source: &mut impl BufRead, spool: &mut Spool) -> io::Result<u64> {
    let (mut size, mut piece) = (0, Vec::new());
    while !piece.ends_with(b"\n") {
        piece.clear();
        match source.take(1 << 20).read_until(b'\n', &mut piece)? {
            0 => break,
            count => size += count as u64,
        }
        if size <= Limits::MAX_REQUEST_BYTES {
            spool.write_all(&piece)?;
        }
    }
    Ok(size)
}

pub(super) struct Writer {
    lines: mpsc::Sender<String>,
    /// Holds the failure, if there was one, and closes when the thread ends.
    ended: watch::Receiver<Option<(io::ErrorKind, String)>>,
}

impl Writer {
    /// After an interruption, the command waits for the line being written, so that it is whole.
    pub(super) fn start(context: &Context) -> Self {
        let (lines, mut to_write) = mpsc::channel::<String>(2);
        let (outcome, ended) = watch::channel(None);
        thread::spawn(move || {
            while let Some(line) = to_write.blocking_recv() {
                if let Err(error) = io::stdout().write_all(line.as_bytes()) {
                    outcome.send_replace(Some((error.kind(), error.to_string())));
                    return;
                }
            }
        });
        let closing = ended.clone();
        context.on_close(async move { drop(end_of(closing).await) });
        Self { lines, ended }
    }

    pub(super) async fn room(&self) -> Option<mpsc::Permit<'_, String>> {
        self.lines.reserve().await.ok()
    }

    pub(super) async fn failure(&self) -> io::Error {
        end_of(self.ended.clone()).await.err().unwrap_or_else(|| io::ErrorKind::Other.into())
    }

    pub(super) async fn finish(self) -> io::Result<()> {
        drop(self.lines);
        end_of(self.ended).await
    }
}

async fn end_of(mut ended: watch::Receiver<Option<(io::ErrorKind, String)>>) -> io::Result<()> {
    match ended.wait_for(Option::is_some).await.ok().and_then(|failure| failure.clone()) {
        Some((kind, message)) => Err(io::Error::new(kind, message)),
        None => Ok(()),
    }
}
