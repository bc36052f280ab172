//! The limit on a script's heap.
//!
//! QuickJS needs memory to throw for lack of it, and does not survive every failure to get that. So an allocation is
//! refused only while there is a reserve left to report it with. A script that uses the reserve up too is ended from
//! here, with words that were made ready beforehand.

use std::fs::File;
use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use bytes::BytesMut;
use rquickjs::allocator::{Allocator, RustAllocator};
use rquickjs::qjs;

const RESERVE_BYTES: usize = 2 << 20;
/// No error needs more at once.
const SMALL_BYTES: usize = RESERVE_BYTES / 8;

/// The size of the heap, and all that is needed to end the run without allocating.
pub struct Limit {
    pub bytes: usize,
    pub runtime: AtomicPtr<qjs::JSRuntime>,
    pub socket: File,
    /// A frame that ends the run.
    pub last_words: BytesMut,
}

impl Limit {
    /// Sends the last words, and waits to be killed.
    pub fn end_run(&self) -> ! {
        let _ = (&self.socket).write_all(&self.last_words);
        // The host could hear of an exit before it had read that.
        loop {
            std::thread::park();
        }
    }
}

/// Set when the script arrives.
pub static LIMIT: OnceLock<Limit> = OnceLock::new();

/// QuickJS's allocator, which counts against [`LIMIT`].
#[derive(Default)]
pub struct Heap {
    used: usize,
    /// The least that was in use since a collection was last asked for.
    least_used: usize,
    is_reserve_open: bool,
}

impl Heap {
    /// QuickJS collects cycles once the heap has grown by half, which may be past the limit.
    fn collect_in_time(&mut self, limit: &Limit) {
        let growth = (limit.bytes.saturating_sub(self.least_used) / 2).max(limit.bytes / 32);
        if self.used > self.least_used + growth {
            self.least_used = self.used;
            // SAFETY: the runtime is our caller, and this only sets a number that it reads later.
            unsafe { qjs::JS_SetGCThreshold(limit.runtime.load(Ordering::Relaxed), 0) }
        }
    }

    fn admits(&mut self, bytes: usize) -> bool {
        let Some(limit) = LIMIT.get() else { return true };
        self.least_used = self.least_used.min(self.used);
        self.collect_in_time(limit);
        if self.used.saturating_add(bytes) <= limit.bytes {
            return true;
        }
        if bytes > SMALL_BYTES || !self.is_reserve_open {
            self.is_reserve_open = true;
            return false;
        }
        if self.used > limit.bytes + RESERVE_BYTES {
            limit.end_run();
        }
        true
    }

    /// Has `allocate` put a block of `bytes` in the place of one of `replaced` bytes, if the limit allows.
    fn take(&mut self, bytes: usize, replaced: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
        let is_admitted = bytes <= replaced || self.admits(bytes - replaced);
        let block = if is_admitted { allocate() } else { std::ptr::null_mut() };
        if !block.is_null() {
            // SAFETY: `RustAllocator` has just made it.
            self.used = self.used - replaced + unsafe { RustAllocator::usable_size(block) };
        }
        block
    }
}

// SAFETY: every block is `RustAllocator`'s, and our callers promise what it asks of its own.
unsafe impl Allocator for Heap {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.take(size, 0, || RustAllocator.alloc(size))
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        self.take(count.saturating_mul(size), 0, || RustAllocator.calloc(count, size))
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        unsafe {
            self.used -= RustAllocator::usable_size(block);
            RustAllocator.dealloc(block);
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        unsafe { self.take(size, RustAllocator::usable_size(block), || RustAllocator.realloc(block, size)) }
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        unsafe { RustAllocator::usable_size(block) }
    }
}
