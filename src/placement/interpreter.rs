//! Chooses the interpreter without running it, and explains why one did not start.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::versions;
use crate::error::{Code, Error, Hints};
use crate::process::prelude::{TOO_OLD, VERSION_MARK};
use crate::sandbox::{REMEDY, ShimError, hint_for_bubblewrap};
use crate::sys;
use crate::types::Variables;

const CHOOSE_ANOTHER: Hints = &["install Python 3.10 or newer", "set {python} to one"];
const CHOOSE_OR_FETCH_ANOTHER: Hints =
    &["install Python 3.10 or newer", "set {python} to one", "set {pythonVersion} for uv to fetch one"];
/// The exit code of a shell, and of `env` and `docker run`, that cannot find its program.
const NO_SUCH_COMMAND: i32 = 127;
/// The exit code of `docker run`, `env` and our Kubernetes launcher when they fail before running their program.
const LAUNCHER_FAILED: i32 = 125;

#[derive(Clone)]
pub struct Interpreter {
    path: PathBuf,
    /// The name of the launcher that runs it, for messages.
    launcher: Option<String>,
    hints_if_too_old: Hints,
}

impl Interpreter {
    /// The interpreter that the user has chosen: by the `python` option, `IPYTHON_PROVISIONER_PYTHON`, or an active
    /// virtual or conda environment. A bare name is looked up on PATH; a relative path starts at `cwd`.
    pub fn named(option: Option<&str>, environment: &Variables, cwd: &Path) -> Option<Result<Self, Error>> {
        let variable = |name| environment.get(name).map(String::as_str).filter(|value| !value.is_empty());
        let active = |name| variable(name).map(|prefix| sys::python_in(&cwd.join(prefix)));
        match option.or(variable("IPYTHON_PROVISIONER_PYTHON")) {
            Some(path) if path.contains(std::path::is_separator) => Some(Ok(Self::at(cwd.join(path)))),
            Some(name) => Some(Self::on_path(&[name], environment, cwd)),
            // A conda environment need not have a Python.
            None => active("VIRTUAL_ENV")
                .or_else(|| active("CONDA_PREFIX").filter(|python| python.exists()))
                .map(|python| Ok(Self::at(python))),
        }
    }

    /// The one that the user has chosen, or else the one on PATH.
    pub fn find(option: Option<&str>, environment: &Variables, cwd: &Path) -> Result<Self, Error> {
        Self::named(option, environment, cwd).unwrap_or_else(|| {
            let usual = Self::on_path(&sys::PYTHON_NAMES, environment, cwd);
            if usual.as_ref().is_ok_and(|python| seems_usable(&python.path)) {
                return usual;
            }
            versions::program_names().find_map(|name| Self::on_path(&[&name], environment, cwd).ok()).map_or(usual, Ok)
        })
    }

    fn on_path(names: &[&str], environment: &Variables, cwd: &Path) -> Result<Self, Error> {
        let path = environment.get("PATH").filter(|value| !value.is_empty());
        let found = || names.iter().filter_map(|name| which::which_in_all(name, path, cwd).ok()).flatten();
        found().find(|python| seems_usable(python)).or_else(|| found().next()).map(Self::at).ok_or_else(|| {
            let text = format!("Python not found: there is no `{}` on PATH", names.join("` or `"));
            Error::start(Code::PythonNotFound, text, CHOOSE_ANOTHER)
        })
    }

    pub fn at(path: PathBuf) -> Self {
        Self { path, launcher: None, hints_if_too_old: CHOOSE_ANOTHER }
    }

    /// The interpreter of a kernel on this machine. Scripts and launchers do not take `pythonVersion`.
    pub fn of_local_kernel(path: PathBuf) -> Self {
        Self { hints_if_too_old: CHOOSE_OR_FETCH_ANOTHER, ..Self::at(path) }
    }

    /// An interpreter behind a launcher. Its path is not checked, since only the remote side can look for it.
    pub fn remote(option: Option<&str>, environment: &Variables, launcher: &str) -> Self {
        let chosen = option.or(environment.get("IPYTHON_PROVISIONER_PYTHON").map(String::as_str));
        let path = chosen.filter(|path| !path.is_empty()).unwrap_or("python3");
        Self { launcher: Some(launcher.into()), ..Self::at(path.into()) }
    }

    /// Fails if the file is missing. Otherwise uv would be the first to notice, and its message is less helpful.
    pub fn check_exists(self) -> Result<Self, Error> {
        match self.path.metadata() {
            Ok(metadata) if metadata.is_file() => Ok(self),
            other => Err(self.cannot_start(other.err().unwrap_or_else(|| ErrorKind::IsADirectory.into()))),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn problem(&self, cause: impl std::fmt::Display, hint: Hints) -> Error {
        let through = self.launcher.as_ref().map(|launcher| format!(" through `{launcher}`")).unwrap_or_default();
        Error::start(
            Code::StartFailed,
            format!("Cannot start Python at `{}`{through}: {cause}", self.path.display()),
            hint,
        )
    }

    pub(super) fn cannot_start(&self, error: io::Error) -> Error {
        let not_found = |cause, hint| {
            Error::start(Code::PythonNotFound, format!("Python not found at `{}`: {cause}", self.path.display()), hint)
        };
        match error.kind() {
            ErrorKind::NotFound if self.launcher.is_some() => {
                self.problem("that launcher was not found", &["install it", "correct the {launcher} option"])
            }
            _ if self.launcher.is_some() => self.problem(error, &["check the {launcher} option"]),
            ErrorKind::NotFound if self.path.is_symlink() && !self.path.exists() => {
                not_found("the link points to a missing file", &["recreate the virtual environment", "set {python}"])
            }
            ErrorKind::NotFound if !self.path.exists() => not_found("there is no such file", CHOOSE_ANOTHER),
            ErrorKind::NotFound => self.problem("the program that it runs with is missing", CHOOSE_ANOTHER),
            _ if self.path.is_dir() => {
                self.problem("it is a folder", &["set {python} to the program itself, such as `.venv/bin/python`"])
            }
            ErrorKind::PermissionDenied => {
                self.problem("it is not executable", &["check its permissions", "set {python} to another"])
            }
            ErrorKind::Unsupported => self.problem(error, &["set {python} to the real program"]),
            ErrorKind::ArgumentListTooLong => self.problem("the environment is too large", &["pass less in {env}"]),
            _ => self.problem(error, &["check {python}, and this process's limits on files and processes"]),
        }
    }

    pub(super) fn shim_failed(&self, error: ShimError) -> Error {
        match error {
            ShimError::Spawn(error) => self.problem(error, REMEDY),
            ShimError::Wait(error) => self.problem(
                format!("it did not say which program it runs: {error}"),
                &["set {python} to the real program"],
            ),
            ShimError::Failed { stderr } => self.ended_early(None, "ended", &stderr),
        }
    }

    /// Explains an interpreter that ran, and ended before its handshake.
    pub fn ended_early(&self, code: Option<i32>, how: &str, stderr: &str) -> Error {
        // Search for the mark, since a launcher may print before and after it.
        if let Some((_, rest)) = stderr.rsplit_once(VERSION_MARK).filter(|_| code == Some(TOO_OLD)) {
            let version = rest.lines().next().unwrap_or_default();
            return self.problem(format!("version {version} is too old"), self.hints_if_too_old);
        }
        if let Some(words) = stderr.lines().find(|line| line.starts_with("bwrap: ")) {
            return Error::start(
                Code::SandboxFailed,
                format!("Cannot start the sandbox: {words}"),
                hint_for_bubblewrap(words),
            );
        }
        let hint: Hints = match self.launcher {
            Some(_) if code == Some(NO_SUCH_COMMAND) => {
                &["install Python 3.10 or newer on the far side's PATH", "set {python} to its path there"]
            }
            Some(_) if code == Some(LAUNCHER_FAILED) => {
                &["correct the launcher's options, such as the name of its image", "get the rights that it lacks"]
            }
            Some(_) => &["check that the launcher can run `python3 -V` without asking anything", "set {python}"],
            None => &["check that it runs in a terminal"],
        };
        self.problem(format!("it {how} before it was ready{}", Self::quote(stderr)), hint)
    }

    /// Formats the end of `stderr` for appending to a sentence.
    pub fn quote(stderr: &str) -> String {
        const QUOTED_BYTES: usize = 2000;
        let stderr = stderr.trim();
        let start = (stderr.len().saturating_sub(QUOTED_BYTES)..).find(|&at| stderr.is_char_boundary(at));
        if stderr.is_empty() { String::new() } else { format!(". Its stderr ends:\n{}", &stderr[start.unwrap_or(0)..]) }
    }
}

fn seems_usable(python: &Path) -> bool {
    !sys::is_last_resort(python) && !versions::is_too_old(python)
}

/// Explains a working directory that an interpreter cannot start in.
pub fn check_folder(cwd: &Path) -> Result<(), Error> {
    let cause = match cwd.join(".").metadata() {
        Ok(metadata) if metadata.is_dir() => return Ok(()),
        Ok(_) => "is not a folder".into(),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => "does not exist".into(),
        Err(error) if error.kind() == std::io::ErrorKind::NotADirectory => "is not a folder".into(),
        Err(error) => format!("cannot be entered: {error}"),
    };
    Err(Error::start(
        Code::StartFailed,
        format!("Cannot start Python in `{}`: the working directory {cause}", cwd.display()),
        &["create that folder", "pass another {cwd}"],
    ))
}
