//! Probes: short runs of an interpreter that prepare a sandbox. They are confined too, and have no supervisor. Every
//! function here blocks.

use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::builder::{ISOLATION, SandboxBuilder};
use super::installation;
use super::mounts::Access;
use crate::cache::entry_name;
use crate::log::OrWarn;
use crate::process::prelude;
use crate::runtime::clock::Moment;
use crate::sys;
use crate::types::Variables;

/// The same as the default of `startupTimeoutMs`.
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a version manager's shim did not name the interpreter that it runs.
pub enum ShimError {
    /// bubblewrap could not be started.
    Spawn(io::Error),
    /// The shim did not exit in time.
    Wait(io::Error),
    Failed {
        stderr: String,
    },
}

impl SandboxBuilder {
    /// The start of a probe's command line. The probe dies when bubblewrap is killed, and cannot reach the host's
    /// terminal.
    fn probe_command(&self) -> Command {
        let mut command = Command::new(&self.bubblewrap);
        command.args(ISOLATION).args(["--die-with-parent", "--new-session"]).env_clear();
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// If `python` is a version manager's shim, asks it for the real interpreter. The shim runs read-only and without a
    /// network.
    pub fn resolve_shim(&self, python: &Path, host: &Variables) -> Result<PathBuf, ShimError> {
        if !installation::is_script(python) || self.cells_can_write(python) {
            return Ok(python.into());
        }
        let mut command = self.probe_command();
        command.args(["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--"]);
        command.arg(python).args(["-I", "-S", "-c", "import sys; print(sys.executable)"]);
        // Run in a folder that cells cannot write to. A `.tool-versions` there could name any program, and this probe
        // can read all of the host's files.
        let folder = self.cwd.ancestors().find(|folder| !self.cells_can_write(folder)).unwrap_or("/".as_ref());
        command.envs(self.trusted_variables(host)).env("PWD", folder).current_dir(folder);
        let asked = command.spawn().map_err(ShimError::Spawn)?;
        let ended = output_within(asked, PROBE_TIMEOUT).map_err(ShimError::Wait)?;
        let printed = String::from_utf8_lossy(&ended.stdout);
        match printed.lines().last().filter(|path| ended.status.success() && path.starts_with('/')) {
            Some(path) => Ok(path.into()),
            None => Err(ShimError::Failed { stderr: String::from_utf8_lossy(&ended.stderr).into() }),
        }
    }

    /// Compiles the prelude in a probe, and returns the folder of its bytecode. A kernel must not fill that folder
    /// itself, since a cell could then plant code for other kernels. If this fails, starts are only slower.
    pub(super) fn compile_prelude(&self, python: &Path, cache: &Path) -> PathBuf {
        let real = python.canonicalize().unwrap_or_else(|_| python.into());
        let changed = real.metadata().and_then(|metadata| metadata.modified()).ok();
        let key = format!("{:?}", (&real, changed, prelude::hash()));
        let folder = cache.join("sandbox/bytecode").join(entry_name(key));
        // Do not run a program that a cell may have chosen: it could hang every start.
        let is_chosen =
            self.cells_can_write(&real) || (self.cells_can_write(python) && !installation::is_named_python(&real));
        if folder.exists() || is_chosen || installation::is_script(&real) {
            return folder;
        }
        let compiled = sys::build_folder(&folder, |draft| {
            let (mut mounts, (program, bundle)) = (self.mounts.clone(), prelude::compiler(draft));
            mounts.add(draft, Access::Write);
            let mut command = self.probe_command();
            command.args(mounts.arguments()).arg("--").arg(&real).args(["-I", "-S", "-c", &program]);
            let mut compiler =
                command.current_dir("/").stdin(Stdio::piped()).spawn().map_err(|error| error.to_string())?;
            compiler
                .stdin
                .take()
                .and_then(|mut input| input.write_all(&bundle).or_warn("send the prelude to its compiler"));
            let ended = output_within(compiler, PROBE_TIMEOUT).map_err(|error| error.to_string())?;
            if ended.status.success() { Ok(()) } else { Err(ended.status.to_string()) }
        });
        compiled.or_warn("compile the prelude for a sandbox");
        folder
    }
}

/// Waits for `child` and collects its output, or kills it after `timeout`.
fn output_within(mut child: Child, timeout: Duration) -> io::Result<Output> {
    let deadline = Moment::now() + timeout;
    let (stdout, stderr) = (drain(child.stdout.take()), drain(child.stderr.take()));
    while child.try_wait()?.is_none() {
        if Moment::now() > deadline {
            child.kill().and_then(|()| child.wait())?;
            return Err(ErrorKind::TimedOut.into());
        }
        thread::sleep(Duration::from_millis(1));
    }
    let [stdout, stderr] = [stdout?, stderr?].map(|reader| reader.join().unwrap_or_default());
    Ok(Output { status: child.wait()?, stdout, stderr })
}

/// Reads on a thread of its own, since a full pipe would stop the child.
fn drain(pipe: Option<impl Read + Send + 'static>) -> io::Result<JoinHandle<Vec<u8>>> {
    thread::Builder::new().spawn(|| {
        let mut printed = Vec::new();
        pipe.and_then(|mut pipe| pipe.read_to_end(&mut printed).or_warn("read a probe's output"));
        printed
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_that_never_ends_is_killed() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let mut input = child.stdin.take().unwrap();
        assert_eq!(output_within(child, Duration::ZERO).unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(input.write(b"x").unwrap_err().kind(), ErrorKind::BrokenPipe);
    }
}
