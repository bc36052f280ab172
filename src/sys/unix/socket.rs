//! Our end of a socket to a child.
//!
//! It is watched for room to write only while it is full. Otherwise each read by the child would wake our thread for
//! nothing, and the child would pay for that in every round trip.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::socket::sockopt::SndBuf;
use nix::sys::socket::{Shutdown, setsockopt, shutdown};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::unix::pipe::{Receiver, Sender};

use crate::log::OrWarn;

pub struct Socket {
    reader: Receiver,
    blocked_writer: Option<Sender>,
}

impl Socket {
    /// Also returns the child's end.
    pub fn new() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = UnixStream::pair()?;
        // The system may grant less. With a buffer smaller than a snapshot's chunk, a restore would wait for the child
        // at every chunk.
        setsockopt(&ours, SndBuf, &(2 << 20)).or_warn("enlarge a socket's buffer");
        Ok((Self::adopt(ours.into())?, theirs.into()))
    }

    /// Takes over one end of a socket, or the writing end of a pipe.
    pub fn adopt(fd: OwnedFd) -> io::Result<Self> {
        fcntl(&fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self { reader: Receiver::from_owned_fd_unchecked(fd)?, blocked_writer: None })
    }

    pub fn duplicate(&self) -> io::Result<OwnedFd> {
        self.reader.as_fd().try_clone_to_owned()
    }

    /// Sends the child an end of file. It can still write to us.
    pub fn end_writing(&self) {
        // This fails only if the child has closed its end already.
        let _ = shutdown(self.reader.as_raw_fd(), Shutdown::Write);
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.reader).poll_read(context, into)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let writer = match self.blocked_writer.take() {
            Some(writer) => writer,
            None => match nix::unistd::write(&self.reader, bytes).map_err(io::Error::from) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    Sender::from_owned_fd_unchecked(self.duplicate()?)?
                }
                written => return Poll::Ready(written),
            },
        };
        let written = ready!(Pin::new(self.blocked_writer.insert(writer)).poll_write(context, bytes))?;
        if written == bytes.len() {
            self.blocked_writer = None;
        }
        Poll::Ready(Ok(written))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
