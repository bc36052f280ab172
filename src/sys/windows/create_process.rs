//! Starts a process inside a job. `std::process` can neither do that, nor limit which handles the process inherits.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::{io, iter, ptr};

use windows_sys::Win32::Foundation::{HANDLE, HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Threading::{
    CREATE_NO_WINDOW, CREATE_UNICODE_ENVIRONMENT, CreateProcessW, DeleteProcThreadAttributeList,
    EXTENDED_STARTUPINFO_PRESENT, InitializeProcThreadAttributeList, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
    PROC_THREAD_ATTRIBUTE_JOB_LIST, PROCESS_INFORMATION, STARTF_USESTDHANDLES, STARTUPINFOEXW,
    UpdateProcThreadAttribute,
};

use super::win32::{check, owned, wide};
use crate::sys::Command;

/// Without these, Python cannot seed its hashes, open a socket or find a temporary folder.
const REQUIRED_VARIABLES: [&str; 6] = ["COMSPEC", "PATHEXT", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "WINDIR"];

/// Returns the pid and the process's handle. The first three of `handles` are its standard streams.
pub fn create_process(
    command: &Command,
    handles: &[&OwnedHandle],
    job: &OwnedHandle,
) -> io::Result<(u32, OwnedHandle)> {
    let extension = command.program.extension().unwrap_or_default();
    if extension.eq_ignore_ascii_case("bat") || extension.eq_ignore_ascii_case("cmd") {
        return Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "it is a batch file, whose arguments `cmd` would rewrite",
        ));
    }
    let (program, cwd) = (wide(&command.program)?, wide(&command.cwd)?);
    let (mut line, environment) = (command_line(command)?, environment_block(command)?);
    let inherited: Vec<HANDLE> = handles.iter().map(|handle| handle.as_raw_handle()).collect();
    let jobs = [job.as_raw_handle()];
    let mut attributes = Attributes::new([
        (PROC_THREAD_ATTRIBUTE_HANDLE_LIST, &inherited[..]),
        (PROC_THREAD_ATTRIBUTE_JOB_LIST, &jobs[..]),
    ])?;
    let mut startup = STARTUPINFOEXW { lpAttributeList: attributes.0.as_mut_ptr().cast(), ..Default::default() };
    let basics = &mut startup.StartupInfo;
    (basics.cb, basics.dwFlags) = (size_of::<STARTUPINFOEXW>() as u32, STARTF_USESTDHANDLES);
    (basics.hStdInput, basics.hStdOutput, basics.hStdError) = (inherited[0], inherited[1], inherited[2]);
    let mut created = PROCESS_INFORMATION::default();
    // SAFETY: every buffer outlives the call, and the command line is writable, as it has to be.
    unsafe {
        for &handle in &inherited {
            check(SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT))?;
        }
        check(CreateProcessW(
            program.as_ptr(),
            line.as_mut_ptr(),
            ptr::null(),
            ptr::null(),
            1,
            CREATE_NO_WINDOW | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT,
            environment.as_ptr().cast(),
            cwd.as_ptr(),
            ptr::from_ref(&startup).cast(),
            &mut created,
        ))?;
        drop(owned(created.hThread));
        Ok((created.dwProcessId, owned(created.hProcess)?))
    }
}

/// An attribute list, which points to the lists of handles that it was made from.
struct Attributes<'a>(Vec<usize>, std::marker::PhantomData<&'a [HANDLE]>);

impl<'a> Attributes<'a> {
    fn new<const COUNT: usize>(lists: [(u32, &'a [HANDLE]); COUNT]) -> io::Result<Self> {
        let mut bytes = 0;
        // SAFETY: the first call fails, and only gives the size. The buffer is aligned, and of that size.
        unsafe {
            InitializeProcThreadAttributeList(ptr::null_mut(), COUNT as u32, 0, &mut bytes);
            let mut buffer = vec![0_usize; bytes.div_ceil(size_of::<usize>())];
            check(InitializeProcThreadAttributeList(buffer.as_mut_ptr().cast(), COUNT as u32, 0, &mut bytes))?;
            let mut attributes = Self(buffer, std::marker::PhantomData);
            for (name, handles) in lists {
                let (list, value, bytes) = (attributes.0.as_mut_ptr().cast(), handles.as_ptr(), size_of_val(handles));
                let (no_previous, no_size) = (ptr::null_mut(), ptr::null());
                check(UpdateProcThreadAttribute(list, 0, name as usize, value.cast(), bytes, no_previous, no_size))?;
            }
            Ok(attributes)
        }
    }
}

impl Drop for Attributes<'_> {
    fn drop(&mut self) {
        // SAFETY: it was initialized.
        unsafe { DeleteProcThreadAttributeList(self.0.as_mut_ptr().cast()) };
    }
}

/// Quoted so that the C runtime splits it into the same words.
fn command_line(command: &Command) -> io::Result<Vec<u16>> {
    const QUOTE: u16 = b'"' as u16;
    const BACKSLASH: u16 = b'\\' as u16;
    let mut line = Vec::new();
    for word in iter::once(command.program.as_os_str()).chain(command.arguments.iter().map(OsString::as_os_str)) {
        line.push(QUOTE);
        let mut backslashes = 0;
        // The NUL at the end stands for the closing quote.
        for unit in wide(word)? {
            // Backslashes are doubled only before a quote.
            match unit {
                0 => line.extend(iter::repeat_n(BACKSLASH, backslashes).chain([QUOTE, b' '.into()])),
                QUOTE => line.extend(iter::repeat_n(BACKSLASH, backslashes + 1).chain([QUOTE])),
                _ => line.push(unit),
            }
            backslashes = if unit == BACKSLASH { backslashes + 1 } else { 0 };
        }
    }
    line.pop();
    line.push(0);
    Ok(line)
}

/// Windows wants it sorted by name, whatever the case.
fn environment_block(command: &Command) -> io::Result<Vec<u16>> {
    let required = REQUIRED_VARIABLES.into_iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
    let given = command.environment.iter().map(|(name, value)| (super::variable_name(name), value.into()));
    let mut block = Vec::new();
    for (name, value) in required.chain(given).collect::<BTreeMap<String, OsString>>() {
        block.extend(OsStr::new(&name).encode_wide().chain([b'='.into()]).chain(wide(value)?));
    }
    block.extend([0, 0]);
    Ok(block)
}
