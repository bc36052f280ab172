//! Records the open descriptors, and makes new ones like them in a copy of the process.
//!
//! A clone shares each open file with the original: its offset, its contents, its locks. So a checkpoint lets go of
//! them all, and a running copy gets its own. That is possible for files that are only read, and for pipes, socket
//! pairs, eventfds and epolls whose every end is in this process. Anything else is a tie.

mod inspect;
mod socket_pair;

use self::inspect::{Version, inspect};
use crate::Tie;
use crate::buffer::{Bytes, List, Span};
use crate::procfs::{EntryPath, field, for_each_entry, for_each_line};
use crate::system::{self, Errno, Fd, O_CLOEXEC, syscall};

const F_GETFL: usize = 3;
const F_SETFL: usize = 4;
const F_SETPIPE_SZ: usize = 1031;
const F_GETPIPE_SZ: usize = 1032;
const O_ACCMODE: usize = 3;
const O_APPEND: usize = 0x400;
const O_PATH: usize = 0x20_0000;
const FIONREAD: usize = 0x541b;

/// A device and an inode.
type FileId = [u64; 2];

#[derive(Clone, Copy)]
struct Descriptor {
    fd: Fd,
    file: FileId,
    status_flags: usize,
    closes_on_exec: bool,
    kind: Kind,
}

/// Other descriptors are named by their place in the list.
#[derive(Clone, Copy)]
enum Kind {
    Duplicate { of: usize },
    File { offset: usize, version: Version },
    PipeReader { writer: usize, capacity: usize, unread: Span },
    PipeWriter,
    Socket { peer: usize, unread: Span },
    EventFd { count: u64, is_semaphore: bool },
    Epoll,
}

/// A descriptor that an epoll watches.
#[derive(Clone, Copy)]
struct Interest {
    epoll: Fd,
    target: Fd,
    /// A `struct epoll_event`.
    event: [u32; 3],
}

pub struct Descriptors {
    all: List<Descriptor, 4096>,
    interests: List<Interest, 4096>,
}

impl Descriptor {
    fn tie(&self) -> Tie {
        Tie::Descriptor(self.fd as u64)
    }

    /// Whether both are one open file, as after `dup`. `kcmp` would tell, but containers forbid it.
    fn shares_flags_with(&self, other: &Self) -> bool {
        let changed = self.status_flags ^ O_APPEND;
        if (self.file, self.status_flags) != (other.file, other.status_flags) {
            return false;
        }
        let seen = syscall!(FCNTL, self.fd, F_SETFL, changed).and_then(|_| syscall!(FCNTL, other.fd, F_GETFL));
        let _ = syscall!(FCNTL, self.fd, F_SETFL, self.status_flags);
        seen == Ok(changed)
    }

    fn unread_bytes(&self) -> Result<usize, Errno> {
        let mut count = 0_i32;
        syscall!(IOCTL, self.fd, FIONREAD, &raw mut count).map(|_| count as usize)
    }

    /// Gives this descriptor's number to a duplicate of `source`.
    fn become_duplicate(&self, source: Fd) -> Result<(), Errno> {
        syscall!(DUP3, source, self.fd, if self.closes_on_exec { O_CLOEXEC } else { 0 }).map(drop)
    }

    /// Moves `new` to this descriptor's number.
    fn replace_with(&self, new: Fd) -> Result<(), Errno> {
        let moved = self.become_duplicate(new);
        system::close(new);
        let _ = syscall!(FCNTL, self.fd, F_SETFL, self.status_flags);
        moved
    }

    /// Opens the same file anew, whatever has become of its name.
    fn reopen(&self) -> Result<(), Errno> {
        let path = EntryPath::new("/proc/self/fd/", self.fd);
        self.replace_with(system::open(path.as_c_str(), self.status_flags & (O_ACCMODE | O_APPEND | O_PATH))?)
    }
}

impl Descriptors {
    pub const fn new() -> Self {
        Self { all: List::new(), interests: List::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Finds the descriptors, and the ties that each one shows by itself. It changes nothing.
    pub fn list(&mut self, kept: &[Fd; 16], logs: &[Fd]) -> Result<(), Tie> {
        let kept = kept.map(inspect::file_id);
        self.all.clear();
        for_each_entry(c"/proc/self/fd", |fd, listing| {
            if fd == listing || kept.contains(&inspect::file_id(fd)) {
                return Ok(());
            }
            inspect(fd, logs.contains(&fd))?.map_or(Ok(()), |descriptor| Ok(self.all.push(descriptor)?))
        })
    }

    /// Finds which belong together, and copies what they hold. No other thread may be running.
    pub fn record(&mut self, contents: &mut Bytes) -> Result<(), Tie> {
        for index in 0..self.all.len() {
            if let Some(of) = self.all[..index].iter().position(|earlier| earlier.shares_flags_with(&self.all[index])) {
                self.all[index].kind = Kind::Duplicate { of };
            }
        }
        self.interests.clear();
        for index in 0..self.all.len() {
            let descriptor = self.all[index];
            self.all[index].kind = match descriptor.kind {
                Kind::PipeReader { .. } => self.record_pipe(&descriptor, contents)?,
                Kind::PipeWriter => self.other_end(&descriptor).map(|_| Kind::PipeWriter)?,
                Kind::Socket { .. } => socket_pair::record(&descriptor, &self.all, contents)?,
                Kind::Epoll => self.record_interests(&descriptor).map(|()| Kind::Epoll)?,
                kind => kind,
            };
        }
        Ok(())
    }

    fn other_end(&self, end: &Descriptor) -> Result<usize, Tie> {
        let is_other_end = |(_, other): &(usize, &Descriptor)| {
            other.file == end.file && other.fd != end.fd && !matches!(other.kind, Kind::Duplicate { .. })
        };
        let mut others = self.all.iter().enumerate().filter(is_other_end);
        match (others.next(), others.next()) {
            (Some((index, other)), None) if (other.status_flags ^ end.status_flags) & O_ACCMODE == 1 => Ok(index),
            _ => Err(end.tie()),
        }
    }

    /// A pipe cannot be read without being emptied, so its contents are written back.
    fn record_pipe(&self, reader: &Descriptor, contents: &mut Bytes) -> Result<Kind, Tie> {
        let writer = self.other_end(reader)?;
        let (unread, copy) = contents.add(reader.unread_bytes()?).map_err(|_| reader.tie())?;
        if !copy.is_empty() {
            syscall!(READ, reader.fd, copy.as_mut_ptr(), copy.len())?;
            syscall!(WRITE, self.all[writer].fd, copy.as_ptr(), copy.len())?;
        }
        Ok(Kind::PipeReader { writer, capacity: syscall!(FCNTL, reader.fd, F_GETPIPE_SZ)?, unread })
    }

    fn record_interests(&mut self, epoll: &Descriptor) -> Result<(), Tie> {
        for_each_line(EntryPath::new("/proc/self/fdinfo/", epoll.fd).as_c_str(), |line| {
            let Some(target) = field(line, b"tfd:", 10).map(|fd| fd as Fd) else { return Ok(()) };
            // An epoll goes on watching a file whose descriptor has been closed, if a duplicate is still open.
            if field(line, b"ino:", 16) != inspect::file_id(target).map(|[_, inode]| inode) {
                return Err(epoll.tie());
            }
            let [events, data] = [&b"events:"[..], b"data:"].map(|label| field(line, label, 16).unwrap_or(0));
            let event = [events as u32, data as u32, (data >> 32) as u32];
            Ok(self.interests.push(Interest { epoll: epoll.fd, target, event })?)
        })
    }

    /// In the checkpoint. Each number stays taken, so that nothing else is opened under it.
    pub fn release(&self) {
        let null = system::open(c"/dev/null", 0).unwrap_or_else(|_| system::exit_failed());
        for descriptor in self.all.iter() {
            if !matches!(descriptor.kind, Kind::File { .. }) || descriptor.reopen().is_err() {
                descriptor.become_duplicate(null).unwrap_or_else(|_| system::exit_failed());
            }
        }
        system::close(null);
    }

    /// In a running copy. Gives a descriptor whose file has changed since the checkpoint, if there is one.
    pub fn rebuild(&self, contents: &Bytes) -> Result<Option<Fd>, Errno> {
        const EPOLL_CTL_ADD: usize = 1;
        let fill = |fd: Fd, unread: Span| match contents.at(unread) {
            [] => Ok(()),
            bytes => syscall!(WRITE, fd, bytes.as_ptr(), bytes.len()).map(drop),
        };
        let mut changed = None;
        for (index, descriptor) in self.all.iter().enumerate() {
            match descriptor.kind {
                Kind::File { offset, version } if version.is_current(descriptor) && descriptor.reopen().is_ok() => {
                    let _ = syscall!(LSEEK, descriptor.fd, offset, 0);
                }
                Kind::File { .. } => changed = Some(descriptor.fd),
                Kind::PipeReader { writer, capacity, unread } => {
                    let [reading, writing] = system::pipe()?;
                    syscall!(FCNTL, reading, F_SETPIPE_SZ, capacity)?;
                    fill(writing, unread)?;
                    descriptor.replace_with(reading).and(self.all[writer].replace_with(writing))?;
                }
                Kind::Socket { peer, unread } if index < peer => {
                    let Kind::Socket { unread: peers_unread, .. } = self.all[peer].kind else { continue };
                    let [own, peers] = socket_pair::create()?;
                    fill(peers, unread).and(fill(own, peers_unread))?;
                    descriptor.replace_with(own).and(self.all[peer].replace_with(peers))?;
                }
                Kind::EventFd { count, is_semaphore } => {
                    let new = syscall!(EVENTFD2, 0, is_semaphore)?;
                    syscall!(WRITE, new, &raw const count, 8)?;
                    descriptor.replace_with(new as Fd)?;
                }
                Kind::Epoll => descriptor.replace_with(syscall!(EPOLL_CREATE1, 0)? as Fd)?,
                Kind::Duplicate { .. } | Kind::PipeWriter | Kind::Socket { .. } => {}
            }
        }
        for descriptor in self.all.iter() {
            if let Kind::Duplicate { of } = descriptor.kind {
                descriptor.become_duplicate(self.all[of].fd)?;
            }
        }
        for Interest { epoll, target, event } in self.interests.iter() {
            syscall!(EPOLL_CTL, *epoll, EPOLL_CTL_ADD, *target, event.as_ptr())?;
        }
        Ok(changed)
    }
}
