//! Makes our copy of SQLite take locks that belong to an open file, rather than to the process.
//!
//! SQLite relies on POSIX record locks. Those never conflict within a process, and closing any descriptor of a file
//! drops them all. So a host that merely reads the journal, with its own SQLite or with `fs`, would unlock it, and the
//! next connection to close would delete the write-ahead log that we go on committing to. Open file description locks
//! have neither fault, and conflict with other programs' POSIX locks as before.
//!
//! SQLite takes the locks of one process to be interchangeable, and these are not: keep one connection for each file.

use std::ffi::{c_int, c_void};
use std::sync::Once;

use nix::errno::Errno;
use rusqlite::ffi;

/// Call it before opening a database.
pub fn isolate_sqlite_locks() {
    static ONCE: Once = Once::new();
    // SAFETY: the default VFS is static, and SQLite casts the function back to the type of `fcntl` before each call.
    ONCE.call_once(|| unsafe {
        let vfs = ffi::sqlite3_vfs_find(std::ptr::null());
        let set_system_call = (*vfs).xSetSystemCall.expect("the Unix VFS lets system calls be replaced");
        let function = std::mem::transmute::<*const (), unsafe extern "C" fn()>(variadic_fcntl as *const ());
        assert_eq!(set_system_call(vfs, c"fcntl".as_ptr(), Some(function)), ffi::SQLITE_OK);
    });
}

/// Rust cannot define a variadic function. Here its third argument arrives as a fixed one does.
#[cfg(not(all(target_vendor = "apple", target_arch = "aarch64")))]
unsafe extern "C" fn variadic_fcntl(fd: c_int, command: c_int, argument: *mut c_void) -> c_int {
    // SAFETY: the caller's arguments are passed on.
    unsafe { fcntl(fd, command, argument) }
}

/// Apple's arm64 passes variadic arguments on the stack, where a ninth fixed one would be.
#[cfg(all(target_vendor = "apple", target_arch = "aarch64"))]
unsafe extern "C" fn variadic_fcntl(
    fd: c_int,
    command: c_int,
    _: u128,
    _: u128,
    _: u128,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the caller's arguments are passed on.
    unsafe { fcntl(fd, command, argument) }
}

/// # Safety
///
/// `argument` must be what the system's `fcntl` takes with `command`.
unsafe fn fcntl(fd: c_int, command: c_int, argument: *mut c_void) -> c_int {
    let replacement = match command {
        libc::F_GETLK => Some(libc::F_OFD_GETLK),
        libc::F_SETLK => Some(libc::F_OFD_SETLK),
        _ => None,
    };
    // SAFETY: both commands take a `flock`, whose pid the new ones want to be zero.
    unsafe {
        if let Some(command) = replacement {
            (*argument.cast::<libc::flock>()).l_pid = 0;
            let result = libc::fcntl(fd, command, argument);
            // A system without such locks answers `EINVAL`, to every one of them.
            if result != -1 || Errno::last() != Errno::EINVAL {
                return result;
            }
        }
        libc::fcntl(fd, command, argument)
    }
}
