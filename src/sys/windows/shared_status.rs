//! The numbers that the supervisor and its kernel tell each other without a message, in shared memory.

use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::{io, ptr};

use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::System::Memory::{
    CreateFileMappingW, FILE_MAP_WRITE, MEMORY_MAPPED_VIEW_ADDRESS, MapViewOfFile, PAGE_READWRITE, UnmapViewOfFile,
};

use super::win32::owned;

/// `prelude/sys/windows/shared_status.py` has them in the same order.
#[derive(Clone, Copy)]
pub enum Mark {
    /// The interpreter's pid. The process that we started may only have started that one.
    Kernel,
    /// The request that the kernel began last.
    Begun,
    /// When it did, as a `FILETIME`.
    BegunAt,
    /// The request that the latest interrupt is meant for.
    Stop,
    /// Whether the kernel has yet to raise that interrupt.
    Undelivered,
    /// The latest request during which the memory limit was passed.
    OverLimit,
    /// Whether the kernel's own memory does not count for now.
    IsExempt,
    /// The memory of the job's other processes, when it was last measured.
    OthersBytes,
    LargestOtherBytes,
}

const BYTES: u32 = (Mark::LargestOtherBytes as u32 + 1) * 8;

pub struct SharedStatus(MEMORY_MAPPED_VIEW_ADDRESS);

// SAFETY: the memory is only used atomically, and belongs to no thread.
unsafe impl Send for SharedStatus {}

impl SharedStatus {
    /// Also returns the handle by which the kernel maps it.
    pub fn new() -> io::Result<(Self, OwnedHandle)> {
        // SAFETY: this asks for new memory, which no file backs and no name leads to.
        unsafe {
            let memory =
                owned(CreateFileMappingW(INVALID_HANDLE_VALUE, ptr::null(), PAGE_READWRITE, 0, BYTES, ptr::null()))?;
            let view = MapViewOfFile(memory.as_raw_handle(), FILE_MAP_WRITE, 0, 0, 0);
            if view.Value.is_null() { Err(io::Error::last_os_error()) } else { Ok((Self(view), memory)) }
        }
    }

    pub fn get(&self, mark: Mark) -> u64 {
        self.word(mark).load(SeqCst)
    }

    pub fn set(&self, mark: Mark, value: u64) {
        self.word(mark).store(value, SeqCst);
    }

    fn word(&self, mark: Mark) -> &AtomicU64 {
        // SAFETY: the view is aligned to a page, and holds every mark.
        unsafe { &*self.0.Value.cast::<AtomicU64>().add(mark as usize) }
    }
}

impl Drop for SharedStatus {
    fn drop(&mut self) {
        // SAFETY: no reference into the view outlives `self`.
        unsafe { UnmapViewOfFile(self.0) };
    }
}
