//! Files and their permissions. A "private" folder is one that only its owner can use, and so is all that is put in it.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::windows::fs::{OpenOptionsExt, symlink_dir, symlink_file};
use std::os::windows::io::AsRawHandle;
use std::path::{Component, Path, Prefix};
use std::ptr;
use std::time::{Duration, SystemTime};

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_LOCK_VIOLATION, ERROR_SHARING_VIOLATION, GENERIC_READ, GENERIC_WRITE,
};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, CREATE_NEW, CreateDirectoryW, CreateFileW, FILE_ATTRIBUTE_NORMAL,
    FILE_FLAG_BACKUP_SEMANTICS, FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE, FILE_WRITE_ATTRIBUTES,
    GetFileInformationByHandle, LockFile, OPEN_ALWAYS,
};

use super::security::Private;
use super::win32::{check, owned, wide};

/// The pauses double from a millisecond, and add up to about two seconds.
const RENAME_RETRIES: u32 = 11;

/// In the form that has no limit on its length, which `std` uses by itself.
fn long_path(path: &Path) -> io::Result<Vec<u16>> {
    let path = std::path::absolute(path)?;
    let Some(Component::Prefix(prefix)) = path.components().next() else { return wide(path) };
    match (prefix.kind(), wide(&path)?) {
        (Prefix::Disk(_), _) => wide([OsString::from(r"\\?\"), path.into()].join("".as_ref())),
        (Prefix::UNC(..), units) => Ok(r"\\?\UNC".encode_utf16().chain(units.into_iter().skip(1)).collect()),
        (_, units) => Ok(units),
    }
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_private_folder)?;
    // SAFETY: the name and the attributes outlive the call.
    let created = check(unsafe { CreateDirectoryW(long_path(path)?.as_ptr(), &Private::attributes()?) });
    created.or_else(|error| if path.is_dir() { Ok(()) } else { Err(error) })
}

fn open_private(path: &Path, disposition: u32) -> io::Result<File> {
    let (name, security) = (long_path(path)?, Private::attributes()?);
    let (access, sharing) = (GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE);
    let (flags, no_template) = (FILE_ATTRIBUTE_NORMAL, ptr::null_mut());
    // SAFETY: the name and the attributes outlive the call.
    unsafe { owned(CreateFileW(name.as_ptr(), access, sharing, &security, disposition, flags, no_template)) }
        .map(File::from)
}

pub fn create_private_file(path: &Path) -> io::Result<File> {
    open_private(path, CREATE_NEW)
}

/// Opens a file for reading and appending, and creates it if it is missing.
pub fn open_private_file(path: &Path) -> io::Result<File> {
    drop(open_private(path, OPEN_ALWAYS)?);
    File::options().read(true).append(true).open(path)
}

/// Opens a file for writing from its start, and creates it if it is missing.
pub fn overwrite_private_file(path: &Path) -> io::Result<File> {
    open_private(path, OPEN_ALWAYS)
}

fn open_file_or_folder(path: &Path, access: u32) -> io::Result<File> {
    File::options().access_mode(access).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

/// Waits until a file's content, or the names in a folder, are on the disk.
pub fn sync(path: &Path) -> io::Result<()> {
    let flushed = open_file_or_folder(path, GENERIC_WRITE).and_then(|file| file.sync_all());
    // NTFS can flush a folder, and network drives cannot.
    flushed.or_else(|error| if path.is_dir() { Ok(()) } else { Err(error) })
}

/// Sets the time of a file or a folder to now.
pub fn touch(path: &Path) -> io::Result<()> {
    open_file_or_folder(path, FILE_WRITE_ATTRIBUTES)?.set_modified(SystemTime::now())
}

/// Takes a lock that lasts until `file` is closed. It is on a byte far past the end, since others cannot read the
/// bytes that are locked.
pub fn try_lock(file: &File) -> Result<(), TryLockError> {
    // SAFETY: the handle is open.
    check(unsafe { LockFile(file.as_raw_handle(), 0, 1 << 30, 1, 0) }).map_err(|error| match error.raw_os_error() {
        Some(code) if code == ERROR_LOCK_VIOLATION as i32 => TryLockError::WouldBlock,
        _ => TryLockError::Error(error),
    })
}

/// Tries for a while, since a virus scanner or an indexer opens new files, and nothing that is open can be renamed.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let is_in_use = |error: &io::Error| {
        matches!(error.raw_os_error().map(|code| code as u32), Some(ERROR_ACCESS_DENIED | ERROR_SHARING_VIOLATION))
    };
    for retry in 0..RENAME_RETRIES {
        match fs::rename(from, to) {
            // Renaming onto a folder is denied too, and will stay so.
            Err(error) if is_in_use(&error) && !to.is_dir() => std::thread::sleep(Duration::from_millis(1 << retry)),
            outcome => return outcome,
        }
    }
    fs::rename(from, to)
}

pub fn copy_link(link: &Path, copy: &Path) -> io::Result<()> {
    if link.is_dir() { symlink_dir(link.read_link()?, copy) } else { symlink_file(link.read_link()?, copy) }
}

/// The same for every path to one file. No other file has it while that one is open.
pub type FileId = (u64, u64);

pub fn file_id(path: &Path) -> io::Result<FileId> {
    let (file, mut about) = (open_file_or_folder(path, 0)?, BY_HANDLE_FILE_INFORMATION::default());
    // SAFETY: the handle is open.
    check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut about) })?;
    // Some systems keep a deleted file's name until its last handle is closed.
    if about.nNumberOfLinks == 0 {
        return Err(ErrorKind::NotFound.into());
    }
    Ok((about.dwVolumeSerialNumber.into(), u64::from(about.nFileIndexHigh) << 32 | u64::from(about.nFileIndexLow)))
}

/// Whether unrelated programs keep their files side by side in `folder`.
pub fn is_shared(folder: &Path) -> bool {
    folder == std::env::temp_dir()
}
