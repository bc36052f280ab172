//! Knows what a provisioner's kernels are to have, across restarts, and answers their calls for more.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::confined::Trusted;
use super::layers::Layers;
use super::uv::Uv;
use super::{confined, requirement, venv};
use crate::runtime::blocking;
use crate::sys::Leash;

/// The type of the host call that `prelude/environment/packages.py` makes.
pub const INSTALL_CALL: &str = "kernel.install";
/// The function that makes it.
pub const INSTALL_FUNCTION: &str = "environment.packages.install";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PackageOptions {
    pub packages: Vec<String>,
    pub python_version: Option<String>,
    pub uv_path: Option<PathBuf>,
    pub skill_paths: Vec<PathBuf>,
}

/// What one start has at hand.
pub struct Setting {
    /// The host's and those of the `env` option, whatever the kernel inherits.
    pub variables: BTreeMap<String, String>,
    pub cwd: PathBuf,
    pub cache: PathBuf,
    pub scratch: PathBuf,
    pub reach: Reach,
}

/// Where the kernel is, as far as installing goes.
pub enum Reach {
    Host,
    Sandbox(Trusted),
    Elsewhere,
}

const NOT_ELSEWHERE: &str = "Cannot install packages or interpreters through a `launcher`: uv runs on the host\n\n\
    hint: install them on the far side, and set `python` to that interpreter";

/// What has been installed. A snapshot stores this.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Held {
    requirements: Vec<String>,
    pins: Vec<String>,
    /// Whether the pins were asked for or resumed. Those that a start merely found give way to a snapshot's.
    #[serde(skip)]
    is_settled: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    requirements: Vec<String>,
    /// Whether a new requirement adds to an earlier one for the same distribution, rather than replacing it.
    strict: bool,
    /// Whether to take the newest versions of `requirements`, rather than those that are there.
    upgrade: bool,
    /// What a snapshot's kernel held.
    resume: Held,
    /// The versions that the interpreter has by itself, by name.
    base: BTreeMap<String, String>,
    platform: String,
}

#[derive(Serialize)]
struct Answer {
    layer: Option<PathBuf>,
    added: Vec<String>,
    held: Held,
    /// Whether the kernel may write to its own `site-packages`.
    owned: bool,
}

/// The latest start's setting, and the interpreter that it runs.
type Start = (Arc<Setting>, PathBuf);

/// Its clones share what is held.
#[derive(Clone)]
pub struct Installer {
    options: Arc<PackageOptions>,
    held: Arc<tokio::sync::Mutex<Held>>,
    start: Arc<Mutex<Option<Start>>>,
    /// What the host itself has asked for. Its request comes by way of the kernel, like a cell's.
    vouched: Arc<Mutex<HashSet<String>>>,
    progress: Arc<dyn Fn(String) + Send + Sync>,
}

impl PackageOptions {
    /// Whether the kernel gets a virtual environment of its own.
    pub fn is_managed(&self) -> bool {
        !self.packages.is_empty() || self.python_version.is_some()
    }
}

impl Installer {
    pub fn new(options: PackageOptions, progress: impl Fn(String) + Send + Sync + 'static) -> Self {
        let vouched = Arc::new(Mutex::new(options.packages.iter().map(|text| text.trim().into()).collect()));
        Self {
            options: Arc::new(options),
            held: Arc::default(),
            start: Arc::default(),
            vouched,
            progress: Arc::new(progress),
        }
    }

    /// Notes the argument with which the host calls [`INSTALL_FUNCTION`].
    pub fn vouch_for(&self, argument: &str) {
        let request: Request = serde_json::from_str(argument).unwrap_or_default();
        self.vouched.lock().extend(request.requirements.iter().map(|text| text.trim().into()));
    }

    /// Whether uv may be run for these requirements.
    fn admit(&self, setting: &Setting, requirements: &[String]) -> Result<(), String> {
        match &setting.reach {
            Reach::Host => Ok(()),
            Reach::Elsewhere => Err(NOT_ELSEWHERE.into()),
            Reach::Sandbox(Trusted { refusal: Some(refusal), .. }) => Err(refusal.clone()),
            Reach::Sandbox(_) => {
                let vouched = self.vouched.lock();
                match requirements.iter().find(|text| !confined::is_by_name(text) && !vouched.contains(*text)) {
                    Some(text) => Err(format!(
                        "Cannot install {text:?}: a sandboxed cell may ask only for packages by name\n\n\
                         hint: the host can install a wheel's path or URL with `install()`"
                    )),
                    None => Ok(()),
                }
            }
        }
    }

    /// Whether a new kernel has anything to install.
    pub async fn has_packages(&self) -> bool {
        self.options.is_managed() || !self.held.lock().await.requirements.is_empty()
    }

    /// Gives the interpreter to run: `base`, or that of the kernel's own environment. Dropping this stops uv.
    pub async fn prepare(&self, setting: Arc<Setting>, base: Option<&Path>) -> Result<PathBuf, String> {
        if matches!(setting.reach, Reach::Elsewhere) && self.options.is_managed() {
            return Err(NOT_ELSEWHERE.into());
        }
        let folder = setting.scratch.join("venv");
        let python = base.filter(|_| !self.options.is_managed()).map_or_else(|| folder.join("bin/python"), Into::into);
        self.options.packages.iter().try_for_each(|text| requirement::checked(text).map(drop))?;
        if self.options.is_managed() && !python.exists() {
            let (version, base) = (self.options.python_version.clone(), base.map(PathBuf::from));
            let named = version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
            (self.progress)(format!("Creating a Python{named} environment..."));
            let create = move |uv: Uv| venv::create(&uv, &folder, version.as_deref(), uv.python.as_deref());
            self.with_uv(setting.clone(), base, create).await.map_err(|cause| {
                format!("Cannot create a Python{named} environment:\n{cause}\n\nhint: check `pythonVersion`, `python` and `uvPath`")
            })?;
        }
        // For a sandbox, uv stays out of the virtual environment, whose `.pth` files cells can write.
        let real = match &setting.reach {
            Reach::Sandbox(_) if self.options.is_managed() => python.canonicalize().ok(),
            Reach::Sandbox(trusted) => trusted.python.clone(),
            Reach::Host | Reach::Elsewhere => None,
        };
        *self.start.lock() = Some((setting, real.unwrap_or_else(|| python.clone())));
        Ok(python)
    }

    async fn with_uv<T: Send + 'static>(
        &self,
        setting: Arc<Setting>,
        python: Option<PathBuf>,
        work: impl FnOnce(Uv) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let (leash, _handle) = Leash::new().map_err(|error| error.to_string())?;
        let progress = self.progress.clone();
        let uv = Uv {
            setting,
            leash,
            chosen: self.options.uv_path.clone(),
            python,
            progress: Box::new(move |line| progress(line)),
        };
        blocking(move || work(uv)).await
    }

    /// Answers an [`INSTALL_CALL`] with JSON. Dropping this stops uv, and changes nothing.
    pub async fn answer(self, payload: String) -> Result<String, String> {
        let request: Request = serde_json::from_str(&payload).map_err(|error| error.to_string())?;
        let (setting, python) = self.start.lock().clone().ok_or("no kernel is running")?;
        let mut held = self.held.lock().await;
        let (requirements, added) = merge(&self.options.packages, &held.requirements, &request)?;
        self.admit(&setting, &requirements)?;
        let wanted = if added.is_empty() { requirements.join(", ") } else { added.join(", ") };

        let base: Vec<_> = request.base.iter().map(|(name, version)| format!("{name}=={version}")).collect();
        let settled = held.pins.iter().filter(|_| held.is_settled);
        let mut preferred = first_of_each_name(settled.chain(&request.resume.pins).chain(&held.pins).chain(&base));
        let is_settled = held.is_settled || !request.requirements.is_empty() || !request.resume.pins.is_empty();
        preferred.retain(|pin| !request.upgrade || !names_any(&request.requirements, pin));
        let owned = self.options.is_managed();
        let mut projects = match &setting.reach {
            Reach::Sandbox(trusted) => trusted.skill_paths.clone(),
            Reach::Host | Reach::Elsewhere => self.options.skill_paths.clone(),
        };
        projects.retain(|project| owned && project.join("pyproject.toml").exists());
        let (to_resolve, pip_python) = (requirements.clone(), Some(python.clone()));
        let install = move |uv: Uv| {
            // A sandboxed kernel's word on its platform must not decide whose layers it gets or fills.
            let is_confined = matches!(uv.setting.reach, Reach::Sandbox(_));
            let platform =
                if is_confined { format!("{} {}", python.display(), request.platform) } else { request.platform };
            let layers = Layers { uv: &uv, python: &python, platform: &platform, refresh: request.upgrade };
            let pins = resolve(&layers, &to_resolve, &projects, &preferred)?;
            let missing: Vec<_> = pins.iter().filter(|pin| !base.contains(pin)).cloned().collect();
            Ok((pins, (!missing.is_empty()).then(|| layers.build(&missing)).transpose()?))
        };
        let (pins, layer) = self.with_uv(setting, pip_python, install).await.map_err(|cause| {
            format!("Cannot install {wanted}:\n{cause}\n\nhint: nothing was changed; check the names and versions")
        })?;
        *held = Held { requirements, pins, is_settled };
        Ok(serde_json::json!(Answer { layer, added, held: held.clone(), owned }).to_string())
    }
}

/// A skill whose dependencies cannot be had is left to fail at its import, so that the kernel still starts.
fn resolve(
    layers: &Layers<'_>,
    requirements: &[String],
    projects: &[PathBuf],
    preferred: &[String],
) -> Result<Vec<String>, String> {
    let resolve = |projects: &[PathBuf]| match (requirements, projects) {
        ([], []) => Ok(Vec::new()),
        _ => layers.resolve(requirements, projects, preferred),
    };
    resolve(projects).or_else(|cause| {
        let mut pins = if projects.is_empty() { Err(cause) } else { resolve(&[]) }?;
        let mut accepted = Vec::new();
        for project in projects {
            accepted.push(project.clone());
            resolve(&accepted).map_or_else(|_| _ = accepted.pop(), |more| pins = more);
        }
        Ok(pins)
    })
}

/// All that is now required, and which of it is new.
///
/// The `packages` option always holds. Otherwise, as with pip, the latest word on a distribution is the one that counts.
fn merge(standing: &[String], held: &[String], request: &Request) -> Result<(Vec<String>, Vec<String>), String> {
    let check = |texts: &[String]| texts.iter().map(|text| requirement::checked(text)).collect::<Result<Vec<_>, _>>();
    let (standing, new, resumed) =
        (check(standing)?, check(&request.requirements)?, check(&request.resume.requirements)?);
    let mut all = standing.clone();
    all.extend(held.iter().filter(|text| request.strict || !names_any(&new, text)).cloned());
    all.extend(resumed.into_iter().filter(|text| !names_any(&standing, text) && !names_any(held, text)));
    all.extend(new.iter().cloned());
    let mut added = new;
    added.retain(|text| !held.contains(text) && !standing.contains(text));
    for list in [&mut all, &mut added] {
        let mut seen = HashSet::new();
        list.retain(|text| seen.insert(text.clone()));
    }
    Ok((all, added))
}

/// Whether any of `texts` is about the same distribution as `text`.
fn names_any(texts: &[String], text: &str) -> bool {
    let name = requirement::name(text);
    name.is_some() && texts.iter().any(|other| requirement::name(other.trim()) == name)
}

fn first_of_each_name<'a>(pins: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut by_name = BTreeMap::new();
    for pin in pins.filter(|pin| requirement::checked(pin).is_ok() && confined::is_by_name(pin)) {
        by_name.entry(requirement::name(pin)).or_insert(pin);
    }
    by_name.into_values().cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strings(texts: &[&str]) -> Vec<String> {
        texts.iter().map(|&text| text.into()).collect()
    }

    #[test]
    fn a_new_requirement_replaces_an_installed_one_but_not_a_standing_one() {
        let (standing, held) = (strings(&["a==1"]), strings(&["a==1", "B==1", "c"]));
        let request = Request { requirements: strings(&["a==2", "b==2", " c", "b==2"]), ..Request::default() };
        let (all, added) = merge(&standing, &held, &request).unwrap();
        assert_eq!((all, added), (strings(&["a==1", "a==2", "b==2", "c"]), strings(&["a==2", "b==2"])));
    }

    #[test]
    fn a_snapshot_gives_way_to_the_options() {
        let request =
            Request { resume: Held { requirements: strings(&["a==1", "b"]), ..Held::default() }, ..Request::default() };
        assert_eq!(merge(&strings(&["a==2"]), &[], &request).unwrap().0, strings(&["a==2", "b"]));
    }
}
