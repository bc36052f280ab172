//! Lists of a fixed capacity, in place of the allocator.

use core::mem::MaybeUninit;
use core::ops::{Deref, DerefMut};

use crate::system::{ENOMEM, Errno};

pub struct List<T, const CAPACITY: usize> {
    length: usize,
    items: [MaybeUninit<T>; CAPACITY],
}

impl<T: Copy, const CAPACITY: usize> List<T, CAPACITY> {
    pub const fn new() -> Self {
        Self { length: 0, items: [MaybeUninit::uninit(); CAPACITY] }
    }

    pub fn clear(&mut self) {
        self.length = 0;
    }

    pub fn push(&mut self, item: T) -> Result<(), Errno> {
        self.items.get_mut(self.length).ok_or(ENOMEM)?.write(item);
        self.length += 1;
        Ok(())
    }
}

impl<T, const CAPACITY: usize> Deref for List<T, CAPACITY> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: `push` has written the first `length` items.
        unsafe { core::slice::from_raw_parts(self.items.as_ptr().cast(), self.length) }
    }
}

impl<T, const CAPACITY: usize> DerefMut for List<T, CAPACITY> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`.
        unsafe { core::slice::from_raw_parts_mut(self.items.as_mut_ptr().cast(), self.length) }
    }
}

/// Where some bytes are within [`Bytes`].
#[derive(Clone, Copy, Default)]
pub struct Span {
    start: usize,
    end: usize,
}

pub type Bytes = List<u8, { 2 << 20 }>;

impl Bytes {
    /// Adds `count` zeros, for the caller to fill.
    pub fn add(&mut self, count: usize) -> Result<(Span, &mut [u8]), Errno> {
        let start = self.length;
        self.items[start..].get_mut(..count).ok_or(ENOMEM)?.fill(MaybeUninit::new(0));
        self.length += count;
        Ok((Span { start, end: self.length }, &mut self[start..]))
    }

    pub fn at(&self, Span { start, end }: Span) -> &[u8] {
        &self[start..end]
    }
}
