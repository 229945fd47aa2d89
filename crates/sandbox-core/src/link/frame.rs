//! Frames: a kind, a 32-bit length, a payload. `guest/_atlas/link/wire.py` is the twin.

use std::io;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio_util::codec::Decoder;

pub(crate) const HEADER: usize = 5;
pub(crate) const MAX_PAYLOAD: usize = 64 * 1024;
pub(crate) const GREETING: &[u8] = b"\0atlas-guest\0";

#[derive(Debug, Clone, Copy)]
#[repr(u8)]
pub(crate) enum ToGuest {
    Hello = b'H',
    Ping = b'P',
    Run = b'R',
    File = b'F',
    Data = b'D',
    Request = b'Q',
    Interrupt = b'I',
    Fetch = b'G',
}

/// Appends a payload, as several frames if it is long.
pub(crate) fn put(buffer: &mut BytesMut, kind: ToGuest, payload: &[u8]) {
    let empty = payload.is_empty().then_some(payload);
    for part in payload.chunks(MAX_PAYLOAD).chain(empty) {
        buffer.put_u8(kind as u8);
        buffer.put_u32(part.len() as u32);
        buffer.put_slice(part);
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FromGuest {
    Ready,
    Pong,
    Stdout,
    Stderr,
    StdoutTail,
    StderrTail,
    Mail,
    Entry,
    Content,
    Listed,
    End,
}

impl FromGuest {
    fn from_byte(byte: u8) -> Option<Self> {
        Some(match byte {
            b'r' => Self::Ready,
            b'p' => Self::Pong,
            b'o' => Self::Stdout,
            b'e' => Self::Stderr,
            b'O' => Self::StdoutTail,
            b'E' => Self::StderrTail,
            b'm' => Self::Mail,
            b'f' => Self::Entry,
            b'd' => Self::Content,
            b'l' => Self::Listed,
            b'z' => Self::End,
            _ => return None,
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Frame {
    pub(crate) kind: FromGuest,
    pub(crate) payload: Bytes,
}

/// Skips what an image's start-up hooks print before the greeting, then reads frames. It never
/// asks for more than one frame to be buffered.
#[derive(Debug, Default)]
pub(crate) struct FrameDecoder {
    greeted: bool,
}

impl Decoder for FrameDecoder {
    type Item = Frame;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Frame>> {
        let invalid = |what| Err(io::Error::new(io::ErrorKind::InvalidData, what));
        if !self.greeted {
            let searched = &buffer[..buffer.len().min(MAX_PAYLOAD)];
            match searched.windows(GREETING.len()).position(|window| window == GREETING) {
                Some(at) => buffer.advance(at + GREETING.len()),
                None if searched.len() == MAX_PAYLOAD => return invalid("no greeting"),
                None => return Ok(None),
            }
            self.greeted = true;
        }
        let Some(&[kind, length @ ..]) = buffer.first_chunk::<HEADER>() else { return Ok(None) };
        let Some(kind) = FromGuest::from_byte(kind) else { return invalid("an unknown frame") };
        let length = u32::from_be_bytes(length) as usize;
        if length > MAX_PAYLOAD {
            return invalid("an oversized frame");
        }
        if buffer.len() < HEADER + length {
            return Ok(None);
        }
        buffer.advance(HEADER);
        Ok(Some(Frame { kind, payload: buffer.split_to(length).freeze() }))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn decode(bytes: &[u8], piece: usize) -> io::Result<Vec<Frame>> {
        let (mut decoder, mut buffer, mut frames) =
            (FrameDecoder::default(), BytesMut::new(), vec![]);
        for part in bytes.chunks(piece) {
            buffer.put_slice(part);
            while let Some(frame) = decoder.decode(&mut buffer)? {
                frames.push(frame);
            }
            assert!(buffer.len() < HEADER + MAX_PAYLOAD);
        }
        Ok(frames)
    }

    #[test]
    fn a_length_is_refused_before_its_payload_is_awaited() {
        assert!(decode(&[GREETING, b"o\xff\xff\xff\xff"].concat(), 64).is_err());
        assert!(decode(&[b'x'; 2 * MAX_PAYLOAD], 4096).is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn frames_survive_any_split(noise in "[a-z\n]{0,30}", payloads in prop::collection::vec(any::<Vec<u8>>(), 0..6), piece in 1..40_usize) {
            let mut bytes = [noise.as_bytes(), GREETING].concat();
            for payload in &payloads {
                bytes.push(b'o');
                bytes.extend((payload.len() as u32).to_be_bytes());
                bytes.extend(payload);
            }
            let decoded: Vec<_> = decode(&bytes, piece).unwrap().into_iter().map(|frame| frame.payload).collect();
            prop_assert_eq!(decoded, payloads);
        }

        #[test]
        fn junk_reads_the_same_however_it_is_split(junk in "(o|z|\0\0\0|\0|\u{1}|.){0,40}", piece in 1..9_usize) {
            let bytes = [GREETING, junk.as_bytes()].concat();
            prop_assert_eq!(decode(&bytes, piece).ok(), decode(&bytes, bytes.len()).ok());
        }
    }
}
