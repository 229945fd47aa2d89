//! Frames: a kind, a 32-bit lane, a 32-bit length, and a payload. Numbers are big-endian.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio_util::codec::Decoder;

use super::cause::{Cause, Violation};

pub(crate) const HEADER: usize = 9;
pub(crate) const MAX_PAYLOAD: usize = 64 * 1024;
pub(super) const GREETING: &[u8] = b"\0atlas-guest\0";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Starts a lane. The payload is its header.
    Open,
    /// The sender has read so many more bytes of the lane. The payload is that 32-bit number.
    Credit,
    /// The sender will send no more parts, and still reads.
    Finish,
    /// The sender has forgotten the lane. What it sent before can still be read.
    Close,
    /// A part, with its letter. It costs its size in credit, header included.
    Part(u8),
}

impl Kind {
    fn from_byte(byte: u8) -> Option<Self> {
        match byte {
            0 => Some(Self::Open),
            1 => Some(Self::Credit),
            2 => Some(Self::Finish),
            3 => Some(Self::Close),
            _ => byte.is_ascii_alphabetic().then_some(Self::Part(byte)),
        }
    }

    fn byte(self) -> u8 {
        match self {
            Self::Open => 0,
            Self::Credit => 1,
            Self::Finish => 2,
            Self::Close => 3,
            Self::Part(letter) => letter,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Frame {
    pub(super) kind: Kind,
    pub(super) lane: u32,
    pub(super) payload: Bytes,
}

pub(super) fn put(buffer: &mut BytesMut, kind: Kind, lane: u32, payload: &[u8]) {
    debug_assert!(payload.len() <= MAX_PAYLOAD);
    buffer.put_u8(kind.byte());
    buffer.put_u32(lane);
    buffer.put_u32(payload.len() as u32);
    buffer.put_slice(payload);
}

/// Takes the first frame, if all of it is there. A bad length is refused without being waited for.
pub(super) fn take(buffer: &mut BytesMut) -> Result<Option<Frame>, Violation> {
    let Some(mut header) = buffer.get(..HEADER) else { return Ok(None) };
    let (kind, lane, length) = (header.get_u8(), header.get_u32(), header.get_u32() as usize);
    let kind = Kind::from_byte(kind).ok_or(Violation("a malformed frame"))?;
    if length > MAX_PAYLOAD {
        return Err(Violation("a malformed frame, oversized,"));
    }
    if buffer.len() < HEADER + length {
        return Ok(None);
    }
    buffer.advance(HEADER);
    Ok(Some(Frame { kind, lane, payload: buffer.split_to(length).freeze() }))
}

/// Skips what an image's start-up hooks print before the greeting, then reads frames. It never
/// asks for more than one frame to be buffered.
#[derive(Debug, Default)]
pub(super) struct FrameDecoder {
    greeted: bool,
}

impl Decoder for FrameDecoder {
    type Item = Frame;
    type Error = Cause;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<Frame>, Cause> {
        if !self.greeted {
            let searched = &buffer[..buffer.len().min(MAX_PAYLOAD)];
            match searched.windows(GREETING.len()).position(|window| window == GREETING) {
                Some(at) => buffer.advance(at + GREETING.len()),
                None if searched.len() == MAX_PAYLOAD => {
                    return Err(Violation("no greeting").into());
                }
                None => return Ok(None),
            }
            self.greeted = true;
        }
        Ok(take(buffer)?)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn decode(bytes: &[u8], piece: usize) -> Result<Vec<Frame>, Cause> {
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
        assert!(decode(&[GREETING, b"o\0\0\0\x01\xff\xff\xff\xff"].concat(), 64).is_err());
        assert!(decode(&[b'x'; 2 * MAX_PAYLOAD], 4096).is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn frames_survive_any_split(noise in "[a-z\n]{0,30}", payloads in prop::collection::vec(any::<Vec<u8>>(), 0..6), piece in 1..40_usize) {
            let mut bytes = [noise.as_bytes(), GREETING].concat();
            for payload in &payloads {
                bytes.extend(b"o\0\0\0\x01");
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
