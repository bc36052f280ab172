//! One socket that carries frames both ways. Sending never waits, so reading never stops for it.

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

    /// Nothing more is read from it.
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
        // A peer that cannot be written to is gone, which the reading side finds out.
        if !self.socket.write_buffer().is_empty() && ready!(self.socket.poll_flush_unpin(context)).is_err() {
            self.socket.write_buffer_mut().clear();
        }
        Poll::Ready(())
    }

    /// After the end or an error it is never ready again.
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Frame, FrameError>>> {
        if !self.open {
            return Poll::Pending;
        }
        let next = ready!(self.socket.poll_next_unpin(context));
        self.open = matches!(next, Some(Ok(_)));
        Poll::Ready(next)
    }
}
