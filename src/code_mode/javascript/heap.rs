//! The limit on a script's heap.
//!
//! QuickJS needs memory to throw an out-of-memory error, and can crash if it does not get any. So the first allocation
//! past the limit is refused, and small ones then come from a reserve. If the script uses up the reserve too, the
//! allocator ends the run itself, with a frame that was encoded in advance.

use std::fs::File;
use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use bytes::BytesMut;
use rquickjs::allocator::{Allocator, RustAllocator};
use rquickjs::qjs;

const RESERVE_BYTES: usize = 2 << 20;
/// The largest allocation that the reserve serves. Throwing an error needs no more at once.
const SMALL_BYTES: usize = RESERVE_BYTES / 8;

/// The size of the heap, and all that is needed to end the run without allocating.
pub struct Limit {
    pub bytes: usize,
    pub runtime: AtomicPtr<qjs::JSRuntime>,
    pub socket: File,
    /// A frame that ends the run.
    pub final_frame: BytesMut,
}

impl Limit {
    /// Sends the final frame, and waits to be killed.
    pub fn end_run(&self) -> ! {
        let _ = (&self.socket).write_all(&self.final_frame);
        // Do not exit: the host might notice that before it reads the frame, and report a crash instead.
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
    /// Requests a garbage collection as the heap nears the limit. By itself QuickJS waits until the heap has grown by
    /// half, which may be past it.
    fn collect_early(&mut self, limit: &Limit) {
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
        self.collect_early(limit);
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
