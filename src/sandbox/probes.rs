//! The short runs of an interpreter that prepare a sandbox. They are confined too, and have no supervisor. All of it blocks.

use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::builder::{ISOLATION, REMEDY, Walls};
use super::installation;
use super::mounts::Access;
use crate::error::Error;
use crate::packages::entry_name;
use crate::process::{self, Interpreter};
use crate::runtime::clock::Moment;
use crate::sys;
use crate::types::Variables;

/// As long as a start is usually given.
const PATIENCE: Duration = Duration::from_secs(30);

impl Walls {
    /// It ends with the process that we hold, and cannot reach the host's terminal.
    fn errand(&self) -> Command {
        let mut command = Command::new(&self.bubblewrap);
        command.args(ISOLATION).args(["--die-with-parent", "--new-session"]).env_clear();
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// The real interpreter behind a version manager's script, which runs with no way to write or to send.
    pub fn see_through(&self, python: Interpreter, host: &Variables) -> Result<Interpreter, Error> {
        if !installation::is_script(python.path()) || self.is_cells(python.path()) {
            return Ok(python);
        }
        let mut command = self.errand();
        command.args(["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--"]);
        command.arg(python.path()).args(["-I", "-S", "-c", "import sys; print(sys.executable)"]);
        // A file such as `.tool-versions` can name any program, and this run sees all that the host does.
        let folder = self.cwd.ancestors().find(|folder| !self.is_cells(folder)).unwrap_or("/".as_ref());
        command.envs(self.trusted_variables(host)).env("PWD", folder).current_dir(folder);
        let asked = command.spawn().map_err(|error| python.problem(error, REMEDY))?;
        let ended = output_within(asked, PATIENCE).map_err(|error| {
            python.problem(format!("it did not say which program it runs: {error}"), "set `python` to the real program")
        })?;
        let printed = String::from_utf8_lossy(&ended.stdout);
        match printed.lines().last().filter(|path| ended.status.success() && path.starts_with('/')) {
            Some(path) => Ok(Interpreter::at(path.into())),
            None => Err(python.ended_early(None, "ended", &String::from_utf8_lossy(&ended.stderr))),
        }
    }

    /// Cells cannot be allowed to fill a cache that other kernels load. If this fails, starts are only slower.
    pub(super) fn compile_prelude(&self, python: &Path, cache: &Path) -> PathBuf {
        let real = python.canonicalize().unwrap_or_else(|_| python.into());
        let changed = real.metadata().and_then(|metadata| metadata.modified()).ok();
        let key = format!("{:?}", (&real, changed, process::prelude_hash()));
        let folder = cache.join("sandbox/bytecode").join(entry_name(key));
        // A program of the cells' choosing might never end.
        let is_chosen = self.is_cells(&real) || (self.is_cells(python) && !installation::is_named_python(&real));
        if folder.exists() || is_chosen || installation::is_script(&real) {
            return folder;
        }
        let _ = sys::build_folder(&folder, |draft| {
            let (mut mounts, (program, bundle)) = (self.mounts.clone(), process::compiler(draft));
            mounts.add(draft, Access::Write);
            let mut command = self.errand();
            command.args(mounts.arguments()).arg("--").arg(&real).args(["-I", "-S", "-c", &program]);
            let mut compiler =
                command.current_dir("/").stdin(Stdio::piped()).spawn().map_err(|error| error.to_string())?;
            let _ = compiler.stdin.take().map(|mut input| input.write_all(&bundle));
            let ended = output_within(compiler, PATIENCE).map_err(|error| error.to_string())?;
            if ended.status.success() { Ok(()) } else { Err(ended.status.to_string()) }
        });
        folder
    }
}

/// Kills a child that takes longer.
fn output_within(mut child: Child, patience: Duration) -> io::Result<Output> {
    let deadline = Moment::now() + patience;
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
        let _ = pipe.map(|mut pipe| pipe.read_to_end(&mut printed));
        printed
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_errand_that_never_ends_is_killed() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let mut input = child.stdin.take().unwrap();
        assert_eq!(output_within(child, Duration::ZERO).unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(input.write(b"x").unwrap_err().kind(), ErrorKind::BrokenPipe);
    }
}
