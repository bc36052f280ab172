//! Win32's conventions for results and strings, and its events.

use std::ffi::OsStr;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::time::Duration;
use std::{io, ptr};

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE, WAIT_OBJECT_0};
use windows_sys::Win32::System::Threading::{CreateEventW, INFINITE, SetEvent, WaitForSingleObject};

pub fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Some calls fail with null, and others with `INVALID_HANDLE_VALUE`.
///
/// # Safety
///
/// The last call must have made `handle`, or failed to.
pub unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is new, so nothing else owns it.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// As UTF-16, with a NUL at its end.
pub fn wide(text: impl AsRef<OsStr>) -> io::Result<Vec<u16>> {
    let mut units: Vec<_> = text.as_ref().encode_wide().collect();
    if units.contains(&0) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "the text has a NUL character"));
    }
    units.push(0);
    Ok(units)
}

pub fn milliseconds(timeout: Option<Duration>) -> u32 {
    timeout.map_or(INFINITE, |timeout| timeout.as_micros().div_ceil(1000).min((INFINITE - 1).into()) as u32)
}

/// Waits until a process has ended or an event is set, and says whether that came in time.
pub fn wait(handle: &OwnedHandle, timeout: Option<Duration>) -> bool {
    // SAFETY: the handle is open.
    unsafe { WaitForSingleObject(handle.as_raw_handle(), milliseconds(timeout)) == WAIT_OBJECT_0 }
}

/// One that `stays_set` is not reset by the wait that it ends.
pub fn event(stays_set: bool) -> io::Result<OwnedHandle> {
    // SAFETY: both pointers are optional.
    unsafe { owned(CreateEventW(ptr::null(), stays_set.into(), 0, ptr::null())) }
}

pub fn set(event: &OwnedHandle) {
    // SAFETY: the handle is open.
    unsafe { SetEvent(event.as_raw_handle()) };
}
