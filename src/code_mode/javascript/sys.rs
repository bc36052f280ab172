//! The part of the guest that depends on the operating system.

use std::fs::File;
use std::os::fd::FromRawFd;

/// The channels that the guest inherits: one for frames, and one that the host closes to make it exit.
///
/// # Safety
///
/// Call it only once, since each `File` closes its descriptor.
pub unsafe fn inherited_channels() -> (File, File) {
    // SAFETY: the host passes these two descriptors, and nothing else in this program uses them.
    unsafe { (File::from_raw_fd(3), File::from_raw_fd(4)) }
}
