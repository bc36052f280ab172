//! Hands a process that we did not spawn its descriptors, as if we had. Only Linux has the processes that need this.

use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};

use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};

use super::Child;

/// A socket with a new name and no file, for one process to connect to.
pub struct Rendezvous {
    name: String,
    listener: UnixListener,
}

/// A process that has connected, and waits. It exits if this is dropped.
pub struct Waiting {
    connection: UnixStream,
    pub child: Child,
}

impl Rendezvous {
    pub fn new() -> io::Result<Self> {
        let name = format!("ipython-provisioner-{}", uuid::Uuid::new_v4());
        let listener = linux::bind(&name)?;
        listener.set_nonblocking(true)?;
        Ok(Self { name, listener })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The process `pid` must have connected already. Any user can connect, so others are passed over.
    pub fn accept(self, pid: u32) -> io::Result<Waiting> {
        loop {
            let (connection, _) = self.listener.accept()?;
            if linux::peer_of(&connection)? == pid {
                return Ok(Waiting { connection, child: Child::adopt(pid, linux::open_process(pid)?) });
            }
        }
    }
}

impl Waiting {
    pub fn give(self, handles: &[OwnedFd]) -> io::Result<Child> {
        let numbers: Vec<_> = handles.iter().map(AsRawFd::as_raw_fd).collect();
        let (byte, rights) = ([IoSlice::new(b"\0")], [ControlMessage::ScmRights(&numbers)]);
        sendmsg::<()>(self.connection.as_raw_fd(), &byte, &rights, linux::NO_SIGPIPE, None)?;
        Ok(self.child)
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::os::fd::FromRawFd;
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::SocketAddr;

    use nix::errno::Errno;
    use nix::sys::socket::{getsockopt, sockopt};

    use super::*;

    pub const NO_SIGPIPE: MsgFlags = MsgFlags::MSG_NOSIGNAL;

    pub fn bind(name: &str) -> io::Result<UnixListener> {
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)
    }

    pub fn peer_of(connection: &UnixStream) -> io::Result<u32> {
        Ok(getsockopt(connection, sockopt::PeerCredentials)?.pid() as u32)
    }

    /// A pidfd, which goes on naming this process after another has got its pid.
    pub fn open_process(pid: u32) -> io::Result<OwnedFd> {
        // SAFETY: the call takes two numbers, and nothing else owns the descriptor that it makes.
        unsafe { Ok(OwnedFd::from_raw_fd(Errno::result(libc::syscall(libc::SYS_pidfd_open, pid, 0))? as i32)) }
    }
}

#[cfg(not(target_os = "linux"))]
mod linux {
    use super::*;

    pub const NO_SIGPIPE: MsgFlags = MsgFlags::empty();

    pub fn bind(_: &str) -> io::Result<UnixListener> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn peer_of(_: &UnixStream) -> io::Result<u32> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn open_process(_: u32) -> io::Result<OwnedFd> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
