//! Finds uv, or fetches it, and runs it. All of it blocks.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::setting::Setting;
use crate::kernel::Variables;
use crate::sys::{self, Leash};

const MAX_QUOTED_BYTES: usize = 4000;
/// Where pip leaves uv, in our cache.
const FETCHED: &str = "uv/bin/uv";

/// uv does not read pip's variables. Each is passed on under uv's name, unless the user has set one of those.
const FROM_PIP: [(&str, &[&str]); 7] = [
    ("PIP_INDEX_URL", &["UV_DEFAULT_INDEX", "UV_INDEX_URL"]),
    ("PIP_EXTRA_INDEX_URL", &["UV_EXTRA_INDEX_URL"]),
    ("PIP_FIND_LINKS", &["UV_FIND_LINKS"]),
    ("PIP_TRUSTED_HOST", &["UV_INSECURE_HOST"]),
    ("PIP_CLIENT_CERT", &["SSL_CLIENT_CERT"]),
    ("PIP_CERT", &["SSL_CERT_FILE"]),
    ("REQUESTS_CA_BUNDLE", &["SSL_CERT_FILE"]),
];

/// The uv that is used when `uvPath` names none. Nothing is fetched.
pub fn find_uv(variables: &Variables, cwd: &Path, cache: Option<&Path>) -> Option<PathBuf> {
    let homes = variables
        .get("HOME")
        .into_iter()
        .flat_map(|home| [".local/bin/uv", ".cargo/bin/uv"].map(|it| Path::new(home).join(it)));
    let mut names = [PathBuf::from("uv")].into_iter().chain(homes).chain(cache.map(|cache| cache.join(FETCHED)));
    names.find_map(|name| which::which_in(name, variables.get("PATH"), cwd).ok())
}

/// What one piece of work with uv has at hand.
pub struct Uv {
    pub setting: Arc<Setting>,
    pub leash: Leash,
    /// The `uvPath` option.
    pub chosen: Option<PathBuf>,
    /// An interpreter whose pip can fetch uv.
    pub python: Option<PathBuf>,
    pub progress: Box<dyn Fn(String) + Send>,
}

impl Uv {
    /// The setting's, and pip's under uv's names.
    pub fn variables(&self) -> Variables {
        let mut variables = self.setting.variables.clone();
        for (pips, uvs) in FROM_PIP {
            if let Some(value) = variables.get(pips).filter(|_| !uvs.iter().any(|name| variables.contains_key(*name))) {
                let is_list = pips == "PIP_FIND_LINKS";
                let value =
                    if is_list { value.split_whitespace().collect::<Vec<_>>().join(",") } else { value.clone() };
                variables.insert(uvs[0].into(), value);
            }
        }
        variables
    }

    /// Whatever may decide where packages come from: variables, and uv's files of settings with their content.
    pub fn index_settings(&self) -> Vec<String> {
        let Setting { variables, cwd, .. } = &*self.setting;
        let folder = |name: &str| variables.get(name).map(|value| cwd.join(value));
        let users = folder("XDG_CONFIG_HOME").or_else(|| Some(folder("HOME")?.join(".config")));
        let files = (cwd.ancestors().flat_map(|project| ["uv.toml", "pyproject.toml"].map(|name| project.join(name))))
            .chain(users.into_iter().chain(["/etc".into()]).map(|home| home.join("uv/uv.toml")))
            .chain(folder("UV_CONFIG_FILE"))
            .filter_map(|file| Some(format!("{}\n{}", file.display(), std::fs::read_to_string(&file).ok()?)));
        let named = variables.iter().filter(|(name, _)| name.starts_with("UV_") || name.starts_with("PIP_"));
        // A relative path is another folder in another project.
        let folders = (named.clone().flat_map(|(_, value)| value.split([' ', ','])))
            .filter(|word| !word.is_empty())
            .filter_map(|word| Some(cwd.join(word).canonicalize().ok()?.display().to_string()));
        named.map(|(name, value)| format!("{name}={value}")).chain(folders).chain(files).collect()
    }

    /// What decides where packages may come from, and has no variable.
    pub fn index_flags(&self) -> impl Iterator<Item = &'static str> {
        let is_on = |value: &String| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str());
        let no_index = self.setting.variables.get("PIP_NO_INDEX").is_some_and(is_on).then_some("--no-index");
        no_index.into_iter().chain(self.setting.is_for_sandbox().then_some("--no-build"))
    }

    /// An error has uv's own words.
    pub fn run<A: AsRef<OsStr>>(
        &self,
        arguments: impl IntoIterator<Item = A>,
        variables: &Variables,
    ) -> Result<(), String> {
        let mut all = vec!["--quiet".into(), "--color=never".into()];
        all.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self.run_program(&self.program()?, &all, variables)
    }

    fn run_program(
        &self,
        program: &Path,
        arguments: &[impl AsRef<OsStr>],
        variables: &Variables,
    ) -> Result<(), String> {
        let ended = self.leash.run(program, arguments, variables, &self.setting.cwd);
        let ended = ended.map_err(|error| format!("cannot run `{}`: {error}", program.display()))?;
        if ended.status.success() {
            return Ok(());
        }
        let words = String::from_utf8_lossy(&ended.stderr[ended.stderr.len().saturating_sub(MAX_QUOTED_BYTES)..]);
        Err(if words.trim().is_empty() {
            format!("`{}` failed: {}", program.display(), ended.status)
        } else {
            words.trim().into()
        })
    }

    fn program(&self) -> Result<PathBuf, String> {
        let Setting { variables, cwd, cache, .. } = &*self.setting;
        if let Some(chosen) = &self.chosen {
            return which::which_in(chosen, variables.get("PATH"), cwd)
                .map_err(|_| format!("`uvPath` is `{}`, and there is no such program", chosen.display()));
        }
        match find_uv(variables, cwd, Some(cache)) {
            Some(found) => Ok(found),
            None => self.fetch(&cache.join("uv")).map(|()| cache.join(FETCHED)).map_err(|cause| {
                format!("uv was not found, and pip could not install it. Install uv, or set `uvPath`.\n{cause}")
            }),
        }
    }

    fn fetch(&self, folder: &Path) -> Result<(), String> {
        (self.progress)("Installing uv...".into());
        let python = self.python.as_deref().ok_or("there is no Python to run pip with")?;
        sys::build_folder(folder, |draft| {
            let pip = |python: &Path| {
                let flags = ["-m", "pip", "install", "--quiet", "--only-binary=:all:", "uv>=0.6", "--target"];
                let arguments: Vec<_> = flags.map(OsStr::new).into_iter().chain([draft.as_os_str()]).collect();
                self.run_program(python, &arguments, &self.setting.variables)
            };
            // An interpreter without pip can usually still make a virtual environment that has it.
            pip(python).or_else(|first_failure| {
                let venv = draft.join("venv");
                let arguments = [OsStr::new("-m"), OsStr::new("venv"), venv.as_os_str()];
                self.run_program(python, &arguments, &self.setting.variables).map_err(|_| first_failure)?;
                let fetched = pip(&venv.join("bin/python"));
                let _ = std::fs::remove_dir_all(venv);
                fetched
            })
        })
    }
}
