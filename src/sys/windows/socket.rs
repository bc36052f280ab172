//! Our end of a two-way channel to a child.

use std::io;
use std::os::windows::io::{IntoRawHandle, OwnedHandle};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::windows::named_pipe::NamedPipeServer;

use super::named_pipe;

/// tokio copies all that it is given to write, so a larger write would double its memory.
const MAX_WRITE_BYTES: usize = 1 << 20;

pub struct Socket(NamedPipeServer);

impl Socket {
    /// Also returns the child's end.
    pub fn new() -> io::Result<(Self, OwnedHandle)> {
        let (ours, theirs) = named_pipe::two_way()?;
        // SAFETY: it is the overlapped server end of a pipe, and nothing else owns it.
        Ok((Self(unsafe { NamedPipeServer::from_raw_handle(ours.into_raw_handle())? }), theirs))
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, into)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, &bytes[..bytes.len().min(MAX_WRITE_BYTES)])
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
