//! Finds uv, or installs it with pip, and runs it. Every function here blocks.

use std::cell::OnceCell;
use std::env::consts::EXE_SUFFIX;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pep440_rs::Version;

use super::context::{InstallContext, KernelLocation};
use super::uv_config::UvConfig;
use crate::log::OrWarn;
use crate::sys::{self, Runner};
use crate::types::Variables;

const MAX_QUOTED_BYTES: usize = 4000;

/// The oldest uv that works. Earlier ones lack flags that we pass, and some ignore the variable that names the index.
const OLDEST: [u64; 2] = [0, 5];

/// Where `pip install --target` leaves uv.
fn installed_in(target: &Path) -> PathBuf {
    target.join("bin").join(format!("uv{EXE_SUFFIX}"))
}

/// The paths of every uv on this machine, the preferred one first. Nothing is fetched or run.
pub fn find_uvs(variables: &Variables, cwd: &Path, cache: Option<&Path>) -> Vec<PathBuf> {
    let in_home = |home: PathBuf| [".local", ".cargo"].map(|name| installed_in(&home.join(name)));
    let fetched = cache.map(|cache| installed_in(&cache.join("uv")));
    let names =
        [PathBuf::from("uv")].into_iter().chain(sys::home(variables).into_iter().flat_map(in_home)).chain(fetched);
    names.filter_map(|name| which::which_in_all(name, variables.get("PATH"), cwd).ok()).flatten().collect()
}

/// Why the uv whose `--version` printed this cannot be used, if so.
pub fn uv_problem(printed: &str) -> Option<String> {
    let (version, oldest): (Version, _) = (printed.split_whitespace().nth(1)?.parse().ok()?, Version::new(OLDEST));
    (version < oldest).then(|| format!("is version {version}, and installs need {oldest} or later"))
}

/// Runs uv for one install, or for the creation of one virtual environment.
pub struct Uv {
    pub context: Arc<InstallContext>,
    pub config: UvConfig,
    pub runner: Runner,
    /// The `uvPath` option.
    pub chosen: Option<PathBuf>,
    /// An interpreter whose pip can fetch uv.
    pub python: Option<PathBuf>,
    pub progress: Box<dyn Fn(String) + Send>,
    /// The path of uv. It is looked up on first use, since a cached install needs no uv.
    pub program: OnceCell<Result<PathBuf, String>>,
}

impl Uv {
    /// The flags for both `pip compile` and `pip install`.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        self.config.flags().into_iter().chain(self.context.is_for_sandbox().then(|| "--no-build".into()))
    }

    /// Runs uv. The error is the end of its stderr.
    pub fn run<A: AsRef<OsStr>>(
        &self,
        arguments: impl IntoIterator<Item = A>,
        variables: &Variables,
    ) -> Result<(), String> {
        let mut all = vec!["--quiet".into(), "--color=never".into()];
        all.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self.run_program(&self.program.get_or_init(|| self.choose()).clone()?, &all, variables).map(drop)
    }

    /// Returns the program's stdout.
    fn run_program(
        &self,
        program: &Path,
        arguments: &[impl AsRef<OsStr>],
        variables: &Variables,
    ) -> Result<String, String> {
        let ended = self.runner.run(program, arguments, variables, &self.context.cwd);
        let ended = ended.map_err(|error| format!("cannot run `{}`: {error}", program.display()))?;
        // Not the arguments or the output, which may hold an index's password.
        tracing::debug!(?program, status = %ended.status, "ran an installer");
        if ended.status.success() {
            return Ok(String::from_utf8_lossy(&ended.stdout).into());
        }
        let words = String::from_utf8_lossy(&ended.stderr[ended.stderr.len().saturating_sub(MAX_QUOTED_BYTES)..]);
        Err(if words.trim().is_empty() {
            format!("`{}` failed: {}", program.display(), ended.status)
        } else {
            words.trim().into()
        })
    }

    fn choose(&self) -> Result<PathBuf, String> {
        let InstallContext { variables, cwd, cache, location, .. } = &*self.context;
        let problem =
            |uv: &Path| self.run_program(uv, &["--version"], &self.config.variables).map(|it| uv_problem(&it));
        if let Some(chosen) = &self.chosen {
            let refuse = |cause: &str| format!("`uvPath` is `{}`, {cause}", chosen.display());
            let uv = which::which_in(chosen, variables.get("PATH"), cwd)
                .map_err(|_| refuse("and there is no such program"))?;
            return problem(&uv)?.map_or(Ok(uv), |problem| Err(refuse(&format!("which {problem}"))));
        }
        let found = match location {
            KernelLocation::Sandbox(trusted) => trusted.uvs.clone(),
            KernelLocation::Host | KernelLocation::Remote => find_uvs(variables, cwd, None),
        };
        // Skip a uv that is too old or does not run, such as a version manager's shim whose Python is not selected.
        if let Some(usable) = found.iter().find(|uv| problem(uv) == Ok(None)) {
            return Ok(usable.clone());
        }
        let own = cache.join("uv");
        if !installed_in(&own).exists() {
            self.fetch(&own).map_err(|cause| {
                let lack = match found.first() {
                    Some(uv) => format!("`{}` is too old or does not run", uv.display()),
                    None => "uv was not found".into(),
                };
                format!("{lack}, and pip could not install it.\n{cause}")
            })?;
        }
        Ok(installed_in(&own))
    }

    fn fetch(&self, folder: &Path) -> Result<(), String> {
        (self.progress)("Installing uv...".into());
        let python = self.python.as_deref().ok_or("there is no Python to run pip with")?;
        let mut variables = self.context.variables.clone();
        // That setting protects the interpreter's own packages, and `--target` does not touch those.
        variables.insert("PIP_REQUIRE_VIRTUALENV".into(), "0".into());
        // pip installs by way of a temporary folder, whose drive this must name.
        let root = format!("--root={}", std::env::temp_dir().ancestors().last().unwrap_or("/".as_ref()).display());
        sys::build_folder(folder, |draft| {
            let pip = |python: &Path| {
                let flags = ["-m", "pip", "install", "--quiet", "--only-binary=:all:", "uv>=0.6"];
                // The first three overrule settings that would have pip write elsewhere.
                let place = ["--no-user", "--prefix=", &root, "--target"];
                let arguments: Vec<_> =
                    flags.into_iter().chain(place).map(OsStr::new).chain([draft.as_os_str()]).collect();
                self.run_program(python, &arguments, &variables)?;
                installed_in(draft).exists().then_some(()).ok_or("pip installed nothing".to_owned())
            };
            // An interpreter without pip can usually still make a virtual environment that has it.
            pip(python).or_else(|first_failure| {
                let venv = draft.join("venv");
                let arguments = [OsStr::new("-m"), OsStr::new("venv"), venv.as_os_str()];
                self.run_program(python, &arguments, &variables).map_err(|_| first_failure)?;
                let fetched = pip(&sys::python_in(&venv));
                std::fs::remove_dir_all(venv).or_warn("remove the environment that fetched uv");
                fetched
            })
        })
    }
}
