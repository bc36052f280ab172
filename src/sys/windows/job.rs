//! A job: a process and all that it starts, which the system kills when our handle closes, however this process ends.

use std::collections::BTreeMap;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::time::{Duration, Instant};
use std::{io, ptr};

use windows_sys::Win32::Foundation::{ERROR_MORE_DATA, FILETIME};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, PROCESSENTRY32W, Process32FirstW, Process32NextW, TH32CS_SNAPPROCESS,
};
use windows_sys::Win32::System::JobObjects::{
    CreateJobObjectW, IsProcessInJob, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation,
    QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::Threading::{
    GetExitCodeProcess, GetProcessTimes, OpenProcess, PROCESS_QUERY_INFORMATION, PROCESS_SYNCHRONIZE,
    PROCESS_TERMINATE, PROCESS_VM_READ, TerminateProcess,
};

use super::create_process::create_process;
use super::win32::{self, check, owned};
use crate::sys::Command;

/// The status of a process that we have killed. Node, too, calls such an end SIGKILL.
pub const KILLED: i32 = -9;
const KILL_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Job(OwnedHandle);

/// While this exists, the system gives its pid to no other process.
pub struct Process {
    pub pid: u32,
    pub handle: OwnedHandle,
}

impl Job {
    pub fn new() -> io::Result<Self> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        // Without the second, a crash would wait for somebody to close a dialog.
        limits.BasicLimitInformation.LimitFlags =
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
        // SAFETY: the structure is the one that its class names.
        unsafe {
            let job = owned(CreateJobObjectW(ptr::null(), ptr::null()))?;
            let (class, bytes) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
            check(SetInformationJobObject(job.as_raw_handle(), class, ptr::from_ref(&limits).cast(), bytes))?;
            Ok(Self(job))
        }
    }

    /// Starts `command` inside the job, with a console of its own that has no window. It inherits only `handles`, of
    /// which the first three are its standard streams. Close them soon: any child of the host could inherit them now.
    pub fn spawn(&self, command: &Command, handles: &[&OwnedHandle]) -> io::Result<Process> {
        let (pid, handle) = create_process(command, handles, &self.0)?;
        Ok(Process { pid, handle })
    }

    /// Those that are running.
    pub fn processes(&self) -> Vec<Process> {
        self.pids().into_iter().filter_map(|pid| self.open(pid)).filter(|process| process.status().is_none()).collect()
    }

    fn pids(&self) -> Vec<u32> {
        // The first word holds two counts, of which the second is that of the pids after it.
        let mut list = vec![0_usize; 64];
        loop {
            let (job, class, bytes) = (self.0.as_raw_handle(), JobObjectBasicProcessIdList, size_of_val(&list[..]));
            // SAFETY: the buffer is aligned, and as long as we say.
            let outcome = unsafe {
                QueryInformationJobObject(job, class, list.as_mut_ptr().cast(), bytes as u32, ptr::null_mut())
            };
            match check(outcome) {
                Err(error) if error.raw_os_error() == Some(ERROR_MORE_DATA as i32) => list.resize(list.len() * 4, 0),
                // The call is also documented to succeed with only as many as fit.
                Ok(()) if list[0] >> 32 == list.len() - 1 => list.resize(list.len() * 4, 0),
                _ => return list[1..].iter().take(list[0] >> 32).map(|&pid| pid as u32).collect(),
            }
        }
    }

    fn open(&self, pid: u32) -> Option<Process> {
        let (rights, mut is_ours) =
            (PROCESS_QUERY_INFORMATION | PROCESS_VM_READ | PROCESS_SYNCHRONIZE | PROCESS_TERMINATE, 0);
        // SAFETY: both handles are open.
        unsafe {
            let handle = owned(OpenProcess(rights, 0, pid)).ok()?;
            // The pid may have gone to a stranger since it was listed.
            check(IsProcessInJob(handle.as_raw_handle(), self.0.as_raw_handle(), &mut is_ours)).ok()?;
            (is_ours != 0).then_some(Process { pid, handle })
        }
    }

    /// Does not wait for the processes to end.
    pub fn kill(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), KILLED as u32) };
    }

    /// Says whether all were gone in time, and so have let go of their files. Blocks.
    pub fn kill_and_wait(&self) -> bool {
        let deadline = Instant::now() + KILL_TIMEOUT;
        loop {
            let processes = self.processes();
            self.kill();
            let ends = |each: &Process| win32::wait(&each.handle, Some(deadline - Instant::now()));
            if processes.is_empty() || !processes.iter().all(ends) {
                return processes.is_empty();
            }
        }
    }
}

impl Process {
    /// Its exit code, once it has ended. That of an exception, such as an access violation, is negative.
    pub fn status(&self) -> Option<i32> {
        let mut code = 0;
        // SAFETY: the handle is open.
        let read = || check(unsafe { GetExitCodeProcess(self.handle.as_raw_handle(), &mut code) }).ok();
        win32::wait(&self.handle, Some(Duration::ZERO)).then(read)?.map(|()| code as i32)
    }

    pub fn kill(&self, status: i32) {
        // SAFETY: the handle is open. The call fails if the process has ended already.
        unsafe { TerminateProcess(self.handle.as_raw_handle(), status as u32) };
    }

    /// When it began, as a `FILETIME`.
    pub fn birth(&self) -> u64 {
        let [mut birth, mut exit, mut kernel, mut user] = [FILETIME::default(); 4];
        // SAFETY: the handle is open.
        unsafe { GetProcessTimes(self.handle.as_raw_handle(), &mut birth, &mut exit, &mut kernel, &mut user) };
        u64::from(birth.dwHighDateTime) << 32 | u64::from(birth.dwLowDateTime)
    }

    /// Its working set. Committed memory would be a poor measure, since numpy commits hundreds of megabytes unused.
    pub fn resident_bytes(&self) -> u64 {
        let mut counters = PROCESS_MEMORY_COUNTERS::default();
        // SAFETY: the handle is open, and the size is the structure's.
        unsafe { K32GetProcessMemoryInfo(self.handle.as_raw_handle(), &mut counters, size_of_val(&counters) as u32) };
        counters.WorkingSetSize as u64
    }
}

/// For each process of the machine, the pid of the one that started it. That may have ended since.
pub fn parents() -> BTreeMap<u32, u32> {
    let mut entry = PROCESSENTRY32W { dwSize: size_of::<PROCESSENTRY32W>() as u32, ..Default::default() };
    let mut parents = BTreeMap::new();
    // SAFETY: the entry states its own size.
    unsafe {
        let Ok(snapshot) = owned(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0)) else { return parents };
        let mut has_entry = Process32FirstW(snapshot.as_raw_handle(), &mut entry);
        while has_entry != 0 {
            parents.insert(entry.th32ProcessID, entry.th32ParentProcessID);
            has_entry = Process32NextW(snapshot.as_raw_handle(), &mut entry);
        }
    }
    parents
}
