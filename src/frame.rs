//! Frames: a magic number, the lengths of header and body as little-endian `u32`s, a JSON header, and raw bytes.
//!
//! The magic number turns stray bytes on a channel into an error at once, rather than a wait for the rest of a frame
//! that nobody is sending. `prelude/wire.py` is the other end.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::codec::{Decoder, Encoder};

pub const MAX_FRAME_BYTES: usize = 64 << 20;
const MAGIC: &[u8; 4] = b"\xf0ipp";
const PREFIX_BYTES: usize = 12;

#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub header: Bytes,
    pub body: Bytes,
}

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("bytes that are not a frame")]
    Garbage,
    #[error("a frame of {0} bytes, past the limit of 64 MiB")]
    TooLarge(usize),
    #[error("a frame that cannot be read ({0})")]
    Header(#[from] serde_json::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Frame {
    pub fn new(header: &impl Serialize, body: impl Into<Bytes>) -> Self {
        Self { header: serde_json::to_vec(header).expect("headers are plain data").into(), body: body.into() }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, FrameError> {
        Ok(serde_json::from_slice(&self.header)?)
    }
}

fn within_limit(bytes: usize) -> Result<usize, FrameError> {
    if bytes > MAX_FRAME_BYTES { Err(FrameError::TooLarge(bytes)) } else { Ok(bytes) }
}

pub struct FrameCodec;

impl Decoder for FrameCodec {
    type Item = Frame;
    type Error = FrameError;

    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Frame>, FrameError> {
        if !MAGIC.starts_with(&input[..input.len().min(MAGIC.len())]) {
            return Err(FrameError::Garbage);
        }
        let Some(mut lengths) = input.get(MAGIC.len()..PREFIX_BYTES) else { return Ok(None) };
        let (header, body) = (lengths.get_u32_le() as usize, lengths.get_u32_le() as usize);
        let whole = PREFIX_BYTES + within_limit(header.saturating_add(body))?;
        if input.len() < whole {
            input.reserve(whole - input.len());
            return Ok(None);
        }
        input.advance(PREFIX_BYTES);
        Ok(Some(Frame { header: input.split_to(header).freeze(), body: input.split_to(body).freeze() }))
    }
}

impl Encoder<Frame> for FrameCodec {
    type Error = FrameError;

    fn encode(&mut self, frame: Frame, output: &mut BytesMut) -> Result<(), FrameError> {
        output.reserve(PREFIX_BYTES + within_limit(frame.header.len() + frame.body.len())?);
        output.put_slice(MAGIC);
        output.put_u32_le(frame.header.len() as u32);
        output.put_u32_le(frame.body.len() as u32);
        output.put(frame.header);
        output.put(frame.body);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn frames() -> impl Strategy<Value = Vec<Frame>> {
        let bytes = || vec(any::<u8>(), 0..80).prop_map(Bytes::from);
        vec((bytes(), bytes()).prop_map(|(header, body)| Frame { header, body }), 0..8)
    }

    fn encode(frames: &[Frame]) -> BytesMut {
        let mut wire = BytesMut::new();
        frames.iter().for_each(|frame| FrameCodec.encode(frame.clone(), &mut wire).unwrap());
        wire
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn frames_survive_any_split_of_the_stream(frames in frames(), step in 1usize..50) {
            let (mut input, mut decoded) = (BytesMut::new(), Vec::new());
            for piece in encode(&frames).chunks(step) {
                input.extend_from_slice(piece);
                while let Some(frame) = FrameCodec.decode(&mut input).unwrap() {
                    decoded.push(frame);
                }
            }
            prop_assert_eq!(decoded, frames);
            prop_assert!(input.is_empty());
        }

        #[test]
        fn one_stray_byte_after_any_frames_is_an_error_at_once(frames in frames(), stray in 0u8..0xf0) {
            let mut input = encode(&frames);
            input.put_u8(stray);
            for frame in frames {
                prop_assert_eq!(FrameCodec.decode(&mut input).unwrap(), Some(frame));
            }
            prop_assert!(matches!(FrameCodec.decode(&mut input), Err(FrameError::Garbage)));
        }

        #[test]
        fn an_oversized_frame_is_refused_before_its_bytes_arrive(header: u32, body in (64u32 << 20) + 1..) {
            let mut input = BytesMut::from(&[*MAGIC, header.to_le_bytes(), body.to_le_bytes()].concat()[..]);
            let error = FrameCodec.decode(&mut input).unwrap_err();
            prop_assert!(error.to_string().contains("64 MiB"));
            prop_assert!(input.capacity() < 1024);
        }
    }
}
