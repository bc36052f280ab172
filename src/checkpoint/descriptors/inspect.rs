//! Tells what one descriptor is.

use super::{Descriptor, F_GETFL, FileId, Kind, O_ACCMODE, socket_pair};
use crate::Tie;
use crate::buffer::Span;
use crate::procfs::{EntryPath, field, for_each_line};
use crate::system::{Fd, syscall};

const F_GETFD: usize = 1;
const SEEK_CUR: usize = 1;
const FILE_TYPE: u32 = 0o170_000;
const REGULAR_FILE: u32 = 0o100_000;
const FOLDER: u32 = 0o040_000;
const CHARACTER_DEVICE: u32 = 0o020_000;
/// `null`, `zero`, `random` and `urandom`, which keep nothing for an open file.
const STATELESS_DEVICES: [u64; 4] = [0x103, 0x105, 0x108, 0x109];

/// A `struct stat`.
#[derive(Default)]
#[repr(C)]
struct Status {
    file: FileId,
    links: u64,
    mode: u32,
    _owner: [u32; 3],
    device: u64,
    size: u64,
    _blocks_and_access_time: [u64; 4],
    modified: [u64; 2],
    _rest: [u64; 5],
}

/// What must stay the same for a file to count as unchanged.
#[derive(Clone, Copy, PartialEq)]
pub struct Version {
    is_deleted: bool,
    /// The size and the time of the last write. A folder's or a log's may change.
    contents: Option<(u64, [u64; 2])>,
}

impl Version {
    fn of(status: &Status, is_read: bool) -> Self {
        Self { is_deleted: status.links == 0, contents: is_read.then_some((status.size, status.modified)) }
    }

    pub fn is_current(&self, descriptor: &Descriptor) -> bool {
        let now = status_of(descriptor.fd).filter(|status| status.file == descriptor.file);
        now.is_some_and(|status| Self::of(&status, self.contents.is_some()) == *self)
    }
}

fn status_of(fd: Fd) -> Option<Status> {
    let mut status = Status::default();
    syscall!(FSTAT, fd, &raw mut status).ok().map(|_| status)
}

pub fn file_id(fd: Fd) -> Option<FileId> {
    status_of(fd).map(|status| status.file)
}

/// Gives nothing for a descriptor that copies can share, or that another thread has just closed.
pub fn inspect(fd: Fd, is_log: bool) -> Result<Option<Descriptor>, Tie> {
    let (mut link, tie) = ([0_u8; 32], Tie::Descriptor(fd as u64));
    let path = EntryPath::new("/proc/self/fd/", fd);
    let (Some(status), Ok(status_flags), Ok(flags), Ok(length)) = (
        status_of(fd),
        syscall!(FCNTL, fd, F_GETFL),
        syscall!(FCNTL, fd, F_GETFD),
        syscall!(READLINK, path.as_c_str().as_ptr(), link.as_mut_ptr(), link.len()),
    ) else {
        return Ok(None);
    };
    let (is_read_only, unread) = (status_flags & O_ACCMODE == 0, Span::default());
    let kind = match (&link[..length], status.mode & FILE_TYPE) {
        (b"anon_inode:[eventpoll]", _) => Kind::Epoll,
        (b"anon_inode:[eventfd]", _) => Kind::EventFd {
            count: detail(fd, b"eventfd-count:")?.ok_or(tie)?,
            is_semaphore: detail(fd, b"eventfd-semaphore:")? == Some(1),
        },
        (link, _) if link.starts_with(b"pipe:") && is_read_only => Kind::PipeReader { writer: 0, capacity: 0, unread },
        (link, _) if link.starts_with(b"pipe:") => Kind::PipeWriter,
        (link, _) if link.starts_with(b"socket:") && socket_pair::may_be_one(fd) => Kind::Socket { peer: 0, unread },
        // Such a file would go on describing the process that opened it.
        ([b'/', b'p', b'r', b'o', b'c', b'/', b'0'..=b'9', ..], _) => return Err(tie),
        (_, CHARACTER_DEVICE) if STATELESS_DEVICES.contains(&status.device) => return Ok(None),
        ([b'/', ..], kind @ (REGULAR_FILE | FOLDER)) if (is_read_only || is_log) && detail(fd, b"lock:")?.is_none() => {
            let version = Version::of(&status, kind == REGULAR_FILE && !is_log);
            Kind::File { offset: syscall!(LSEEK, fd, 0, SEEK_CUR).unwrap_or(0), version }
        }
        _ => return Err(tie),
    };
    Ok(Some(Descriptor { fd, file: status.file, status_flags, closes_on_exec: flags != 0, kind }))
}

/// The hexadecimal number after `label` in the descriptor's `fdinfo`.
fn detail(fd: Fd, label: &[u8]) -> Result<Option<u64>, Tie> {
    let mut found = None;
    for_each_line(EntryPath::new("/proc/self/fdinfo/", fd).as_c_str(), |line| {
        found = found.or(field(line, label, 16));
        Ok::<_, Tie>(())
    })?;
    Ok(found)
}
