//! Our end of a child's stdout or stderr.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::net::unix::pipe::Receiver;
use tokio::time::Sleep;
use tokio_util::io::poll_read_buf;

const READ_BYTES: usize = 64 << 10;
/// A read this small means that the writer trickles, and that waiting for more will not hold it up.
const TRICKLE_BYTES: usize = 8 << 10;
const REST: Duration = Duration::from_millis(1);

/// The reading end of a pipe.
///
/// A write to a watched pipe wakes the watcher, which costs the writer several times the write itself. So after a small
/// read the pipe leaves the event queue for a moment, and the next thousand prints arrive as one.
pub struct Pipe(State);

enum State {
    Watched(Receiver),
    Resting(OwnedFd, Pin<Box<Sleep>>),
    Closed,
}

impl Pipe {
    /// Also gives the writing end.
    pub fn new() -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        Ok((Self(State::Watched(Receiver::from_owned_fd(reader.into())?)), writer.into()))
    }

    /// The next bytes. At the end of the file it gives none, and is never ready again.
    pub fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<Vec<u8>> {
        if let State::Resting(_, rest) = &mut self.0 {
            ready!(rest.as_mut().poll(context));
            if let State::Resting(fd, _) = std::mem::replace(&mut self.0, State::Closed) {
                self.0 = Receiver::from_owned_fd_unchecked(fd).map_or(State::Closed, State::Watched);
            }
        }
        let State::Watched(receiver) = &mut self.0 else { return Poll::Pending };
        let _ = ready!(receiver.poll_read_ready(context));
        let mut bytes = Vec::with_capacity(READ_BYTES);
        let _ = ready!(poll_read_buf(Pin::new(receiver), context, &mut bytes));
        if bytes.len() < TRICKLE_BYTES
            && let State::Watched(receiver) = std::mem::replace(&mut self.0, State::Closed)
            && !bytes.is_empty()
            && let Ok(fd) = receiver.into_nonblocking_fd()
        {
            self.0 = State::Resting(fd, Box::pin(tokio::time::sleep(REST)));
        }
        Poll::Ready(bytes)
    }

    /// Exactly what the pipe holds now, however fast it is being refilled.
    pub fn read_waiting(&mut self) -> Vec<u8> {
        let fd = match &self.0 {
            State::Watched(receiver) => receiver.as_fd(),
            State::Resting(fd, _) => fd.as_fd(),
            State::Closed => return Vec::new(),
        };
        let mut waiting: libc::c_int = 0;
        // SAFETY: FIONREAD writes one `int`, and the descriptor is open.
        unsafe { libc::ioctl(fd.as_raw_fd(), libc::FIONREAD, &mut waiting) };
        let mut bytes = vec![0; waiting as usize];
        if !bytes.is_empty() {
            let count = nix::unistd::read(fd, &mut bytes).unwrap_or(0);
            bytes.truncate(count);
        }
        bytes
    }
}
