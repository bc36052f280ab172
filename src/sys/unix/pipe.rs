//! Our end of a child's stdout or stderr.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::net::unix::pipe::Receiver;
use tokio::time::Sleep;
use tokio_util::io::poll_read_buf;

use crate::log::OrWarn;

const READ_BYTES: usize = 64 << 10;
/// A read this small means that the writer trickles, and that waiting for more will not hold it up.
const TRICKLE_BYTES: usize = 8 << 10;
const PAUSE: Duration = Duration::from_millis(1);

/// The reading end of a pipe.
///
/// A write to a pipe that is being polled wakes the reader, which costs the writer several times the write itself. So
/// after a small read we stop polling for a millisecond, and the next thousand prints arrive in one read.
pub struct Pipe(State);

enum State {
    Watched(Receiver),
    Paused(OwnedFd, Pin<Box<Sleep>>),
    Closed,
}

impl Pipe {
    /// Also returns the writing end, for the child.
    pub fn new() -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        Ok((Self(State::Watched(Receiver::from_owned_fd(reader.into())?)), writer.into()))
    }

    /// Reads the next bytes. At the end of the file it returns none, once, and then stays pending.
    pub fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<Vec<u8>> {
        if let State::Paused(_, pause) = &mut self.0 {
            ready!(pause.as_mut().poll(context));
            if let State::Paused(fd, _) = std::mem::replace(&mut self.0, State::Closed) {
                self.0 = Receiver::from_owned_fd_unchecked(fd)
                    .or_warn("watch a child's output")
                    .map_or(State::Closed, State::Watched);
            }
        }
        let State::Watched(receiver) = &mut self.0 else { return Poll::Pending };
        // Allocate only once there is something to read. The read below reports any error.
        let _ = ready!(receiver.poll_read_ready(context));
        let mut bytes = Vec::with_capacity(READ_BYTES);
        ready!(poll_read_buf(Pin::new(receiver), context, &mut bytes)).or_warn("read a child's output");
        if bytes.len() < TRICKLE_BYTES
            && let State::Watched(receiver) = std::mem::replace(&mut self.0, State::Closed)
            && !bytes.is_empty()
            && let Some(fd) = receiver.into_nonblocking_fd().or_warn("pause reading a child's output")
        {
            self.0 = State::Paused(fd, Box::pin(tokio::time::sleep(PAUSE)));
        }
        Poll::Ready(bytes)
    }

    /// Reads exactly what the pipe holds now, so that a child which keeps writing cannot keep us reading.
    pub fn read_waiting(&mut self) -> Vec<u8> {
        let fd = match &self.0 {
            State::Watched(receiver) => receiver.as_fd(),
            State::Paused(fd, _) => fd.as_fd(),
            State::Closed => return Vec::new(),
        };
        let mut waiting: libc::c_int = 0;
        // SAFETY: FIONREAD writes one `int`, and the descriptor is open.
        unsafe { libc::ioctl(fd.as_raw_fd(), libc::FIONREAD, &mut waiting) };
        let mut bytes = vec![0; waiting as usize];
        if !bytes.is_empty() {
            let count = nix::unistd::read(fd, &mut bytes).or_warn("read a child's output").unwrap_or(0);
            bytes.truncate(count);
        }
        bytes
    }
}
