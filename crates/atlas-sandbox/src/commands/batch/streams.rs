//! A thread that reads lines and one that writes them, so that a stalled pipe stalls nothing else.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    path::PathBuf,
    thread,
};

use sandbox_core::{Error, ErrorKind, JsonRequest, Limits, ReplyTo};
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
        let (mut line, mut spool) =
            (OneLine { source, size: 0, has_ended: false }, Spool::default());
        io::copy(&mut line.by_ref().take(Limits::MAX_REQUEST_BYTES + 1), &mut spool)?;
        if line.size == 0 {
            return Ok(None);
        }
        if line.size > Limits::MAX_REQUEST_BYTES {
            // The rest is only counted, and searched for whose line it is.
            let reply_to = ReplyTo::find(BufReader::new(spool.into_reader()?.chain(&mut line)));
            io::copy(&mut line, &mut io::sink())?;
            let (size, limit) = (line.size.div_ceil(1 << 20), Limits::MAX_REQUEST_BYTES >> 20);
            let message =
                format!("it is {size} MB, over the fixed limit of {limit} MB; split the input");
            let json =
                JsonRequest::refused(reply_to, Error::new(ErrorKind::InputTooLarge, message));
            return Ok(Some(Line { number: *number, bytes: 0, json }));
        }
        let bytes = spool.into_bytes()?;
        if !bytes.trim_ascii().is_empty() {
            return Ok(Some(Line::parse(*number, bytes)));
        }
    }
}

/// Reads up to the end of a line, and counts what it has read.
struct OneLine<'a, R> {
    source: &'a mut R,
    size: u64,
    has_ended: bool,
}

impl<R: BufRead> Read for OneLine<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.has_ended {
            return Ok(0);
        }
        let waiting = self.source.fill_buf()?;
        let count = waiting.take(buffer.len() as u64).skip_until(b'\n')?;
        buffer[..count].copy_from_slice(&waiting[..count]);
        self.source.consume(count);
        self.size += count as u64;
        self.has_ended = buffer[..count].ends_with(b"\n");
        Ok(count)
    }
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
