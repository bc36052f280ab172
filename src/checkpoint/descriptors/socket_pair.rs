//! Finds the two ends of a `socketpair`, by which asyncio and tokio wake their loops.
//!
//! Linux names a socket's peer only through a netlink module that may be missing. So each end is bound to an automatic
//! name, which its peer then reports. Nobody can connect to that name, since the socket is connected already.

use super::{Descriptor, Kind};
use crate::Tie;
use crate::buffer::Bytes;
use crate::system::{Errno, Fd, O_CLOEXEC, call, nr, syscall};

const AF_UNIX: u8 = 1;
const SOCK_STREAM: i32 = 1;
const MSG_PEEK: usize = 2;

/// A `sockaddr_un` with no name, or with an automatic one: a NUL and five digits.
type Address = [u8; 8];
const UNNAMED: Address = [AF_UNIX, 0, 0, 0, 0, 0, 0, 0];

/// Gives nothing for any other kind of address.
fn address(fd: Fd, system_call: usize) -> Option<Address> {
    let (mut address, mut length) = ([0; 8], 8_u32);
    // SAFETY: the call writes at most `length` bytes, and then the address's whole length.
    unsafe { call(system_call, &[fd as usize, address.as_mut_ptr() as usize, &raw mut length as usize]) }.ok()?;
    (length <= 8 && address[..3] == UNNAMED[..3]).then_some(address)
}

pub fn may_be_one(fd: Fd) -> bool {
    const SOL_SOCKET: usize = 1;
    const SO_TYPE: usize = 3;
    let (mut kind, mut length) = (0_i32, 4_u32);
    let _ = syscall!(GETSOCKOPT, fd, SOL_SOCKET, SO_TYPE, &raw mut kind, &raw mut length);
    kind == SOCK_STREAM && address(fd, nr::GETSOCKNAME).is_some() && address(fd, nr::GETPEERNAME).is_some()
}

pub fn record(end: &Descriptor, all: &[Descriptor], contents: &mut Bytes) -> Result<Kind, Tie> {
    // It fails, harmlessly, if an earlier checkpoint has named it.
    let _ = syscall!(BIND, end.fd, UNNAMED.as_ptr(), 2);
    let name = address(end.fd, nr::GETSOCKNAME).filter(|&name| name != UNNAMED).ok_or(end.tie())?;
    let is_peer = |other: &Descriptor| {
        matches!(other.kind, Kind::Socket { .. }) && address(other.fd, nr::GETPEERNAME) == Some(name)
    };
    let peer = all.iter().position(is_peer).ok_or(end.tie())?;
    let (unread, copy) = contents.add(end.unread_bytes()?).map_err(|_| end.tie())?;
    if !copy.is_empty() && syscall!(RECVFROM, end.fd, copy.as_mut_ptr(), copy.len(), MSG_PEEK)? < copy.len() {
        return Err(end.tie());
    }
    Ok(Kind::Socket { peer, unread })
}

pub fn create() -> Result<[Fd; 2], Errno> {
    let mut ends = [0; 2];
    syscall!(SOCKETPAIR, AF_UNIX, SOCK_STREAM as usize | O_CLOEXEC, 0, ends.as_mut_ptr()).map(|_| ends)
}
