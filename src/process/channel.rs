//! A socket that carries frames both ways. Sending only queues, so a peer that does not read cannot stop us from
//! reading.

use std::task::{Context, Poll, ready};

use futures_util::{SinkExt, StreamExt};
use tokio_util::codec::{Encoder, Framed};

use crate::frame::{Frame, FrameCodec, FrameError};
use crate::sys::Socket;

pub struct Channel {
    socket: Framed<Socket, FrameCodec>,
    open: bool,
}

impl Channel {
    pub fn new(socket: Socket) -> Self {
        Self { socket: Framed::new(socket, FrameCodec), open: true }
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
