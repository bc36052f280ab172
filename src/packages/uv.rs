//! Finds uv, or fetches it, and runs it. All of it blocks.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pep440_rs::Version;

use super::setting::{Reach, Setting};
use super::uv_config::UvConfig;
use crate::sys::{self, Leash};
use crate::types::Variables;

const MAX_QUOTED_BYTES: usize = 4000;
/// Where pip leaves uv, in our cache.
const FETCHED: &str = "uv/bin/uv";

/// Earlier ones lack flags that we pass, and some ignore the variable that names the index.
const OLDEST: [u64; 2] = [0, 5];

/// Where there is a uv, the preferred one first. Nothing is fetched or run.
pub fn find_uvs(variables: &Variables, cwd: &Path, cache: Option<&Path>) -> Vec<PathBuf> {
    let homes = variables
        .get("HOME")
        .into_iter()
        .flat_map(|home| [".local/bin/uv", ".cargo/bin/uv"].map(|it| Path::new(home).join(it)));
    let names = [PathBuf::from("uv")].into_iter().chain(homes).chain(cache.map(|cache| cache.join(FETCHED)));
    names.filter_map(|name| which::which_in_all(name, variables.get("PATH"), cwd).ok()).flatten().collect()
}

/// Why the uv whose `--version` printed this cannot be used, if so.
pub fn uv_problem(printed: &str) -> Option<String> {
    let (version, oldest): (Version, _) = (printed.split_whitespace().nth(1)?.parse().ok()?, Version::new(OLDEST));
    (version < oldest).then(|| format!("is version {version}, and installs need {oldest} or later"))
}

/// What one piece of work with uv has at hand.
pub struct Uv {
    pub setting: Arc<Setting>,
    pub config: UvConfig,
    pub leash: Leash,
    /// The `uvPath` option.
    pub chosen: Option<PathBuf>,
    /// An interpreter whose pip can fetch uv.
    pub python: Option<PathBuf>,
    pub progress: Box<dyn Fn(String) + Send>,
    /// Found at the first run, since work that the cache has done needs no uv.
    pub program: OnceCell<Result<PathBuf, String>>,
}

impl Uv {
    /// For resolving and installing alike.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        self.config.flags().into_iter().chain(self.setting.is_for_sandbox().then(|| "--no-build".into()))
    }

    /// An error has uv's own words.
    pub fn run<A: AsRef<OsStr>>(
        &self,
        arguments: impl IntoIterator<Item = A>,
        variables: &Variables,
    ) -> Result<(), String> {
        let mut all = vec!["--quiet".into(), "--color=never".into()];
        all.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self.run_program(&self.program.get_or_init(|| self.choose()).clone()?, &all, variables).map(drop)
    }

    /// Gives what it printed.
    fn run_program(
        &self,
        program: &Path,
        arguments: &[impl AsRef<OsStr>],
        variables: &Variables,
    ) -> Result<String, String> {
        let ended = self.leash.run(program, arguments, variables, &self.setting.cwd);
        let ended = ended.map_err(|error| format!("cannot run `{}`: {error}", program.display()))?;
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
        let Setting { variables, cwd, cache, reach, .. } = &*self.setting;
        let problem =
            |uv: &Path| self.run_program(uv, &["--version"], &self.config.variables).map(|it| uv_problem(&it));
        if let Some(chosen) = &self.chosen {
            let refuse = |cause: &str| format!("`uvPath` is `{}`, {cause}", chosen.display());
            let uv = which::which_in(chosen, variables.get("PATH"), cwd)
                .map_err(|_| refuse("and there is no such program"))?;
            return problem(&uv)?.map_or(Ok(uv), |problem| Err(refuse(&format!("which {problem}"))));
        }
        let found = match reach {
            Reach::Sandbox(trusted) => trusted.uvs.clone(),
            Reach::Host | Reach::Elsewhere => find_uvs(variables, cwd, None),
        };
        // One may also fail to run, as a version manager's shim does where its Python is not selected.
        if let Some(usable) = found.iter().find(|uv| problem(uv) == Ok(None)) {
            return Ok(usable.clone());
        }
        if !cache.join(FETCHED).exists() {
            self.fetch(&cache.join("uv")).map_err(|cause| {
                let lack = match found.first() {
                    Some(uv) => format!("`{}` is too old or does not run", uv.display()),
                    None => "uv was not found".into(),
                };
                format!("{lack}, and pip could not install it. Install uv, or set `uvPath`.\n{cause}")
            })?;
        }
        Ok(cache.join(FETCHED))
    }

    fn fetch(&self, folder: &Path) -> Result<(), String> {
        (self.progress)("Installing uv...".into());
        let python = self.python.as_deref().ok_or("there is no Python to run pip with")?;
        let mut variables = self.setting.variables.clone();
        // It guards the interpreter's own packages, which are not touched.
        variables.insert("PIP_REQUIRE_VIRTUALENV".into(), "0".into());
        sys::build_folder(folder, |draft| {
            let pip = |python: &Path| {
                let flags = ["-m", "pip", "install", "--quiet", "--only-binary=:all:", "uv>=0.6"];
                // The first three overrule settings that would have pip write elsewhere.
                let place = ["--no-user", "--prefix=", "--root=/", "--target"];
                let arguments: Vec<_> =
                    flags.into_iter().chain(place).map(OsStr::new).chain([draft.as_os_str()]).collect();
                self.run_program(python, &arguments, &variables)?;
                draft.join("bin/uv").exists().then_some(()).ok_or("pip installed nothing".to_owned())
            };
            // An interpreter without pip can usually still make a virtual environment that has it.
            pip(python).or_else(|first_failure| {
                let venv = draft.join("venv");
                let arguments = [OsStr::new("-m"), OsStr::new("venv"), venv.as_os_str()];
                self.run_program(python, &arguments, &variables).map_err(|_| first_failure)?;
                let fetched = pip(&venv.join("bin/python"));
                let _ = std::fs::remove_dir_all(venv);
                fetched
            })
        })
    }
}
