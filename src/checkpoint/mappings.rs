//! Writable shared memory, which a clone goes on sharing with the original.
//!
//! It is a tie, unless it has no name: then only a relative could reach it, and a process with children is not copied.
//! That matters because a `multiprocessing` lock is such memory, and tqdm makes one.

use crate::Tie;
use crate::buffer::{Bytes, List, Span};
use crate::procfs::{for_each_line, number};
use crate::system::{Errno, syscall};

const READ_WRITE: usize = 3;
const SHARED_FIXED_ANONYMOUS: usize = 0x31;

/// The address of each, and what it held.
pub struct Mappings(List<(usize, Span), 256>);

impl Mappings {
    pub const fn new() -> Self {
        Self(List::new())
    }

    pub fn record(&mut self, own: usize, contents: &mut Bytes) -> Result<(), Tie> {
        self.0.clear();
        for_each_line(c"/proc/self/maps", |line| {
            let mut fields = line.splitn(6, |&byte| byte == b' ');
            let (Some(range), Some([_, b'w', _, b's'])) = (fields.next(), fields.next()) else { return Ok(()) };
            let mut bounds = range.split(|&byte| byte == b'-').map(|bound| number(bound, 16) as usize);
            let (Some(start), Some(end)) = (bounds.next().filter(|&start| start != own), bounds.next()) else {
                return Ok(());
            };
            let (path, tie) = (fields.last().unwrap_or_default().trim_ascii(), Tie::Mapping(start as u64));
            let is_memory = path.starts_with(b"/dev/zero") || path.starts_with(b"/dev/shm/sem.");
            if !is_memory || !path.ends_with(b" (deleted)") {
                return Err(tie);
            }
            let (span, copy) = contents.add(end - start).map_err(|_| tie)?;
            // SAFETY: the range is mapped, and the threads that could unmap it are parked.
            copy.copy_from_slice(unsafe { core::slice::from_raw_parts(start as *const u8, end - start) });
            self.0.push((start, span)).map_err(|_| tie)
        })
    }

    pub fn rebuild(&self, contents: &Bytes) -> Result<(), Errno> {
        self.0.iter().try_for_each(|&(address, span)| {
            let held = contents.at(span);
            syscall!(MMAP, address, held.len(), READ_WRITE, SHARED_FIXED_ANONYMOUS, -1_isize, 0)?;
            // SAFETY: the range has just been mapped, and no other thread runs yet.
            unsafe { core::ptr::copy_nonoverlapping(held.as_ptr(), address as *mut u8, held.len()) };
            Ok(())
        })
    }
}
