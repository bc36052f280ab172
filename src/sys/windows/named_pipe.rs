//! Named pipes, which unlike anonymous ones can be waited for, and read while they are written to.

use std::fs::File;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::{io, ptr};

use windows_sys::Win32::Foundation::{ERROR_IO_PENDING, ERROR_OPERATION_ABORTED, HANDLE};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_FLAG_OVERLAPPED, FILE_GENERIC_WRITE, FILE_READ_ATTRIBUTES, PIPE_ACCESS_DUPLEX,
    PIPE_ACCESS_INBOUND, ReadFile, WriteFile,
};
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Pipes::{CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS, PeekNamedPipe};

use super::security::Private;
use super::win32::{self, check, owned, wide};

/// A pipe's memory is taken only as it fills.
const OUTPUT_BYTES: u32 = 64 << 10;
const CHANNEL_BYTES: u32 = 2 << 20;

/// Our end and a child's, of a pipe that carries both ways. Both are overlapped: on a synchronous handle, a read that
/// waits would hold up every write.
pub fn two_way() -> io::Result<(OwnedHandle, OwnedHandle)> {
    let (ours, name) = create(PIPE_ACCESS_DUPLEX, CHANNEL_BYTES)?;
    Ok((ours, File::options().read(true).write(true).custom_flags(FILE_FLAG_OVERLAPPED).open(name)?.into()))
}

/// Our end and a child's, of a pipe that the child writes to. Its end is synchronous, as programs expect of stdout.
pub fn from_child() -> io::Result<(OwnedHandle, OwnedHandle)> {
    let (ours, name) = create(PIPE_ACCESS_INBOUND, OUTPUT_BYTES)?;
    // Programs read the attributes to find out what kind of pipe it is.
    Ok((ours, File::options().access_mode(FILE_GENERIC_WRITE | FILE_READ_ATTRIBUTES).open(name)?.into()))
}

/// It has one instance, so if another process connects first, our own attempt fails.
fn create(access: u32, bytes: u32) -> io::Result<(OwnedHandle, String)> {
    let name = format!(r"\\.\pipe\ipython-provisioner-{}", uuid::Uuid::new_v4());
    let (path, flags) = (wide(&name)?, access | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE);
    let security = Private::attributes()?;
    // SAFETY: the name and the attributes outlive the call.
    let pipe = unsafe {
        owned(CreateNamedPipeW(path.as_ptr(), flags, PIPE_REJECT_REMOTE_CLIENTS, 1, bytes, bytes, 0, &security))?
    };
    Ok((pipe, name))
}

/// An overlapped end of a pipe. It never reads ahead: what has not been asked for is still in the pipe.
pub struct End {
    pipe: OwnedHandle,
    /// The read of no bytes with which it waits.
    waiting: Operation,
    is_waiting: bool,
    /// For a read or a write that it sees through before it returns.
    transfer: Operation,
}

struct Operation {
    /// Boxed, since the system writes to it until the operation has ended.
    state: Box<OVERLAPPED>,
    ended: OwnedHandle,
}

// SAFETY: the pointers in an `OVERLAPPED` are a handle that it owns, and fields that only the system uses.
unsafe impl Send for Operation {}
// SAFETY: nothing is changed through a shared reference.
unsafe impl Sync for Operation {}

impl Operation {
    fn new() -> io::Result<Self> {
        let ended = win32::event(true)?;
        Ok(Self { state: Box::new(OVERLAPPED { hEvent: ended.as_raw_handle(), ..OVERLAPPED::default() }), ended })
    }

    /// Takes what `ReadFile` or `WriteFile` returned, and says whether the operation is still under way.
    fn is_pending(outcome: i32) -> io::Result<bool> {
        match check(outcome) {
            Err(error) if error.raw_os_error() == Some(ERROR_IO_PENDING as i32) => Ok(true),
            outcome => outcome.map(|()| false),
        }
    }

    /// Waits for its end, and returns the number of bytes.
    fn finish(&mut self, pipe: HANDLE) -> io::Result<usize> {
        let mut count = 0;
        // SAFETY: the operation was begun on this pipe.
        check(unsafe { GetOverlappedResult(pipe, &*self.state, &mut count, 1) }).map(|()| count as usize)
    }
}

impl End {
    pub fn new(pipe: OwnedHandle) -> io::Result<Self> {
        Ok(Self { pipe, waiting: Operation::new()?, is_waiting: false, transfer: Operation::new()? })
    }

    /// An event that is set once there may be something to read. Fails if the other end is closed.
    pub fn readable(&mut self) -> io::Result<&OwnedHandle> {
        let pipe = self.pipe.as_raw_handle();
        if self.is_waiting && win32::wait(&self.waiting.ended, Some(std::time::Duration::ZERO)) {
            self.is_waiting = false;
            // The system cancels an operation when the thread that began it exits.
            match self.waiting.finish(pipe) {
                Err(error) if error.raw_os_error() != Some(ERROR_OPERATION_ABORTED as i32) => return Err(error),
                _ => {}
            }
        }
        if !self.is_waiting {
            // SAFETY: nothing is written to the buffer, and `drop` waits for the operation.
            let outcome = unsafe { ReadFile(pipe, ptr::dangling_mut(), 0, ptr::null_mut(), &mut *self.waiting.state) };
            self.is_waiting = Operation::is_pending(outcome)?;
        }
        Ok(&self.waiting.ended)
    }

    /// Reads exactly what the pipe holds now. Fails once it is empty and the other end is closed.
    pub fn read_waiting(&mut self) -> io::Result<Vec<u8>> {
        let (pipe, mut count) = (self.pipe.as_raw_handle(), 0);
        // SAFETY: only the count is asked for.
        check(unsafe { PeekNamedPipe(pipe, ptr::null_mut(), 0, ptr::null_mut(), &mut count, ptr::null_mut()) })?;
        let mut bytes = vec![0; count as usize];
        if count > 0 {
            // SAFETY: the buffer outlives the operation, which is finished below.
            let outcome =
                unsafe { ReadFile(pipe, bytes.as_mut_ptr(), count, ptr::null_mut(), &mut *self.transfer.state) };
            Operation::is_pending(outcome)?;
            bytes.truncate(self.transfer.finish(pipe)?);
        }
        Ok(bytes)
    }

    /// Blocks while the pipe is full.
    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        let (pipe, count) = (self.pipe.as_raw_handle(), bytes.len() as u32);
        // SAFETY: the buffer outlives the operation, which is finished below.
        let outcome = unsafe { WriteFile(pipe, bytes.as_ptr(), count, ptr::null_mut(), &mut *self.transfer.state) };
        Operation::is_pending(outcome)?;
        self.transfer.finish(pipe).map(drop)
    }
}

impl Drop for End {
    fn drop(&mut self) {
        if self.is_waiting {
            // SAFETY: this cancels only our own operation, and fails if that has ended already.
            unsafe { CancelIoEx(self.pipe.as_raw_handle(), &*self.waiting.state) };
            // It has been cancelled or has succeeded, and either will do.
            let _ = self.waiting.finish(self.pipe.as_raw_handle());
        }
    }
}
