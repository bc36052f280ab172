//! Any bytes, cut into any pieces, give the frames that they give whole, in bounded memory.
#![no_main]

use bytes::BytesMut;
use ipython_provisioner::frame::{Frame, FrameCodec, MAX_FRAME_BYTES};
use tokio_util::codec::{Decoder, Encoder};

/// An input begins with the sizes of its pieces, which are used in turn.
const SIZES: usize = 4;

/// The frames, and then the error or the bytes that wait for more.
fn decode<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> (Vec<Frame>, Result<BytesMut, String>) {
    let (mut input, mut frames, mut received) = (BytesMut::new(), Vec::new(), 0);
    for piece in pieces {
        input.extend_from_slice(piece);
        received += piece.len();
        loop {
            match FrameCodec.decode(&mut input) {
                Ok(Some(frame)) => frames.push(frame),
                Ok(None) => break,
                Err(error) => return (frames, Err(error.to_string())),
            }
        }
        assert!(input.capacity() <= MAX_FRAME_BYTES + 2 * received, "{} bytes are reserved", input.capacity());
    }
    (frames, Ok(input))
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((sizes, wire)) = data.split_at_checked(SIZES) else { return };
    let (frames, rest) = decode([wire].into_iter());

    let mut unread = wire;
    let pieces = sizes.iter().cycle().map_while(|&size| {
        let piece = unread.split_off(..unread.len().min(usize::from(size) + 1))?;
        (!piece.is_empty()).then_some(piece)
    });
    let in_pieces = decode(pieces);
    assert_eq!((&frames, &rest), (&in_pieces.0, &in_pieces.1));

    let mut encoded = BytesMut::new();
    frames.into_iter().for_each(|frame| FrameCodec.encode(frame, &mut encoded).unwrap());
    let after_frames = wire.strip_prefix(&encoded[..]).expect("the frames are the bytes that came");
    assert!(rest.ok().is_none_or(|rest| rest == after_frames));
});
