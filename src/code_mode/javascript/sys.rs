//! The part of the guest that depends on the operating system.

pub use platform::{inherited_channel, wait_for_host_to_end_us};

#[cfg(unix)]
mod platform {
    use std::fs::File;
    use std::io::Read;
    use std::os::fd::FromRawFd;

    /// The channel for frames.
    ///
    /// # Safety
    ///
    /// Call it only once, since the `File` closes its descriptor.
    pub unsafe fn inherited_channel() -> File {
        // SAFETY: the host passes this descriptor, and nothing else in this program uses it.
        unsafe { File::from_raw_fd(3) }
    }

    /// Returns when the host closes the supervisor's channel, or dies.
    pub fn wait_for_host_to_end_us() {
        // SAFETY: the host passes this descriptor, and the program exits after this.
        let _ = unsafe { File::from_raw_fd(4) }.read(&mut [0]);
    }
}

#[cfg(windows)]
mod platform {
    use std::fs::File;
    use std::mem::MaybeUninit;
    use std::os::windows::io::{FromRawHandle, RawHandle};

    /// The channel for frames. It is overlapped, which a `File` bears while only one thread at a time uses it.
    ///
    /// # Safety
    ///
    /// Call it only once, since the `File` closes its handle.
    pub unsafe fn inherited_channel() -> File {
        let handles = std::env::var("IPYTHON_PROVISIONER_HANDLES").unwrap_or_default();
        let first: usize = handles.split(' ').next().and_then(|it| it.parse().ok()).expect("the host names a handle");
        // SAFETY: the host passes this handle, and nothing else in this program uses it.
        unsafe { File::from_raw_handle(first as RawHandle) }
    }

    /// QuickJS asks Windows for the time zone, whatever `TZ` says. The linker takes this in place of that import.
    #[unsafe(export_name = "__imp_GetTimeZoneInformation")]
    static TIME_ZONE: extern "system" fn(&mut MaybeUninit<i32>) -> u32 = utc;

    /// Sets the first field of a `TIME_ZONE_INFORMATION`, its bias, and reports a zone without daylight saving time.
    extern "system" fn utc(bias: &mut MaybeUninit<i32>) -> u32 {
        bias.write(0);
        0
    }

    /// Never returns: the host's job kills this process.
    pub fn wait_for_host_to_end_us() {
        loop {
            std::thread::park();
        }
    }
}
