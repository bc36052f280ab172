//! Runs a program that is killed when its caller gives up, or when this process dies.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::windows::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Output};
use std::sync::Arc;

use parking_lot::Mutex;

use super::job::{Job, KILLED};
use super::{NULL_DEVICE, win32};
use crate::sys::Command;
use crate::types::Variables;

/// Runs programs until its [`KillOnDrop`] is dropped.
pub struct Runner(Arc<Mutex<Option<Job>>>);

/// Dropping it kills the program that its [`Runner`] is running, and any that it runs later.
pub struct KillOnDrop(Arc<Mutex<Option<Job>>>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        // Merely closing the job would give its processes the exit code 0.
        self.0.lock().take().inspect(|job| job.kill());
    }
}

impl Runner {
    pub fn new() -> io::Result<(Self, KillOnDrop)> {
        let job = Arc::new(Mutex::new(Some(Job::new()?)));
        Ok((Self(job.clone()), KillOnDrop(job)))
    }

    /// Runs `program` to its end, and collects its output. Blocks.
    pub fn run(
        &self,
        program: &Path,
        arguments: &[impl AsRef<OsStr>],
        variables: &Variables,
        cwd: &Path,
    ) -> io::Result<Output> {
        let arguments = arguments.iter().map(Into::into).collect();
        let command = Command { program: program.into(), arguments, environment: variables.clone(), cwd: cwd.into() };
        let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
        let handles = [File::open(NULL_DEVICE)?.into(), their_stdout.into(), their_stderr.into()];
        let process = self.0.lock().as_ref().ok_or(io::ErrorKind::Interrupted)?.spawn(&command, &handles.each_ref())?;
        drop(handles);
        let read_all = |mut pipe: io::PipeReader| {
            let mut bytes = Vec::new();
            pipe.read_to_end(&mut bytes).map(|_| bytes)
        };
        let reading = std::thread::Builder::new().spawn(move || read_all(stderr))?;
        let (stdout, stderr) = (read_all(stdout)?, reading.join().expect("reading does not panic")?);
        win32::wait(&process.handle, None);
        Ok(Output { status: ExitStatus::from_raw(process.status().unwrap_or(KILLED) as u32), stdout, stderr })
    }
}
