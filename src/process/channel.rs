//! A socket that carries frames both ways. Sending only queues, so a peer that does not read cannot stop us from
//! reading.

use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use futures_util::{SinkExt, StreamExt};
use tokio_util::codec::{Decoder, Encoder, Framed};

use crate::frame::{Frame, FrameCodec, FrameError};
use crate::sys::Socket;

pub struct Channel {
    socket: Framed<Socket, Skipping>,
    open: bool,
}

/// Decodes frames, but first throws away all up to the end of its marker, if it has one.
struct Skipping(Option<Vec<u8>>);

impl Decoder for Skipping {
    type Item = Frame;
    type Error = FrameError;

    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Frame>, FrameError> {
        if let Some(marker) = &self.0 {
            let Some(start) = memchr::memmem::find(input, marker) else {
                input.advance(input.len().saturating_sub(marker.len()));
                return Ok(None);
            };
            input.advance(start + marker.len());
            self.0 = None;
        }
        FrameCodec.decode(input)
    }
}

impl Encoder<Frame> for Skipping {
    type Error = FrameError;

    fn encode(&mut self, frame: Frame, output: &mut BytesMut) -> Result<(), FrameError> {
        FrameCodec.encode(frame, output)
    }
}

impl Channel {
    pub fn new(socket: Socket) -> Self {
        Self { socket: Framed::new(socket, Skipping(None)), open: true }
    }

    pub fn is_open(&self) -> bool {
        self.open
    }

    /// Stops reading from the socket.
    pub fn close(&mut self) {
        self.open = false;
    }

    pub fn send(&mut self, frame: Frame) {
        FrameCodec.encode(frame, self.socket.write_buffer_mut()).expect("sizes are checked where requests come in");
    }

    pub fn send_raw(&mut self, bytes: &[u8]) {
        self.socket.write_buffer_mut().extend_from_slice(bytes);
    }

    /// Ignores all that has arrived or will arrive, up to the end of `marker`.
    pub fn skip_past(&mut self, marker: &[u8]) {
        self.socket.codec_mut().0 = Some(marker.into());
    }

    pub fn flush(&mut self, context: &mut Context<'_>) -> Poll<()> {
        // A write fails only if the peer is gone, and `poll_next` reports that.
        if !self.socket.write_buffer().is_empty() && ready!(self.socket.poll_flush_unpin(context)).is_err() {
            self.socket.write_buffer_mut().clear();
        }
        Poll::Ready(())
    }

    /// The next frame. After the end of the stream, or an error, it stays pending.
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Frame, FrameError>>> {
        if !self.open {
            return Poll::Pending;
        }
        let next = ready!(self.socket.poll_next_unpin(context));
        self.open = matches!(next, Some(Ok(_)));
        Poll::Ready(next)
    }
}
