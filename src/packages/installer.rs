//! Knows what a provisioner's kernels are to have, across restarts, and answers their calls for more.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;

use super::dependents::{Failure, Resolution};
use super::layers::{Layers, Wanted};
use super::options::PackageOptions;
use super::request::{Held, Offer, Request};
use super::setting::{Reach, Setting, Trusted};
use super::uv::Uv;
use super::uv_config::UvConfig;
use super::{requirement, venv};
use crate::runtime::blocking;
use crate::sandbox::prefix_of;
use crate::sys::Leash;

/// The type of the host call that `prelude/environment/packages.py` makes.
pub const INSTALL_CALL: &str = "kernel.install";
/// The function that makes it.
pub const INSTALL_FUNCTION: &str = "environment.packages.install";

const NOT_ELSEWHERE: &str = "Cannot install packages or interpreters through a `launcher`: uv runs on the host\n\n\
    hint: install them on the far side, and set `python` to that interpreter";

#[derive(Serialize)]
struct Answer {
    layer: Option<PathBuf>,
    added: Vec<String>,
    offer: Offer,
    /// Whether the kernel may write to its own `site-packages`.
    owned: bool,
    #[serde(flatten)]
    resolution: Resolution,
}

/// What uv is run with, for the latest start.
#[derive(Clone)]
struct Start {
    setting: Arc<Setting>,
    /// The interpreter that packages are for, whose pip can fetch uv.
    python: Option<PathBuf>,
    /// The prefix of the user's interpreter, unless cells are not trusted with its `pip.conf`.
    prefix: Option<PathBuf>,
}

/// One for each provisioner. Its clones share what is held.
#[derive(Clone)]
pub struct Installer {
    options: Arc<PackageOptions>,
    held: Arc<Mutex<Held>>,
    start: Arc<Mutex<Option<Start>>>,
    /// What the host itself has asked for. Its request comes by way of the kernel, like a cell's.
    vouched: Arc<Mutex<HashSet<String>>>,
    progress: Arc<dyn Fn(String) + Send + Sync>,
}

impl Installer {
    /// `progress` is told of each step that may take a while.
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
                match requirements.iter().find(|text| !requirement::is_by_name(text) && !vouched.contains(*text)) {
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
    pub fn has_packages(&self) -> bool {
        self.options.is_managed() || !self.held.lock().requirements.is_empty()
    }

    /// Gives the interpreter to run: `base`, or that of the kernel's own environment. Dropping this stops uv.
    pub async fn prepare(&self, setting: Arc<Setting>, base: Option<&Path>) -> Result<PathBuf, String> {
        if matches!(setting.reach, Reach::Elsewhere) && self.options.is_managed() {
            return Err(NOT_ELSEWHERE.into());
        }
        let folder = setting.scratch.join("venv");
        let python = base.filter(|_| !self.options.is_managed()).map_or_else(|| folder.join("bin/python"), Into::into);
        self.options.packages.iter().try_for_each(|text| requirement::checked(text).map(drop))?;
        let prefix = base.filter(|_| !setting.is_for_sandbox()).and_then(prefix_of).map(PathBuf::from);
        let start = Start { setting: setting.clone(), python: base.map(PathBuf::from), prefix };
        if self.options.is_managed() && !python.exists() {
            let version = self.options.python_version.clone();
            let named = version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
            (self.progress)(format!("Creating a Python{named} environment..."));
            let create = move |uv: Uv| venv::create(&uv, &folder, version.as_deref(), uv.python.as_deref());
            self.with_uv(start.clone(), create).await.map_err(|cause| {
                format!("Cannot create a Python{named} environment:\n{cause}\n\nhint: check `pythonVersion`, `python` and `uvPath`")
            })?;
        }
        // For a sandbox, uv stays out of the virtual environment, whose `.pth` files cells can write.
        let real = match &setting.reach {
            Reach::Sandbox(_) if self.options.is_managed() => python.canonicalize().ok(),
            Reach::Sandbox(trusted) => trusted.python.clone(),
            Reach::Host | Reach::Elsewhere => None,
        };
        *self.start.lock() = Some(Start { python: real.or_else(|| Some(python.clone())), ..start });
        Ok(python)
    }

    async fn with_uv<T: Send + 'static, E: From<String> + Send + 'static>(
        &self,
        Start { setting, python, prefix }: Start,
        work: impl FnOnce(Uv) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let (leash, _handle) = Leash::new().map_err(|error| error.to_string())?;
        let (chosen, progress) = (self.options.uv_path.clone(), self.progress.clone());
        blocking(move || {
            let (config, progress) =
                (UvConfig::read(&setting, prefix.as_deref()), Box::new(move |line| progress(line)));
            work(Uv { setting, config, leash, chosen, python, progress, program: Default::default() })
        })
        .await
    }

    /// Notes that the kernel has switched to the layer of an answer.
    pub fn confirm(&self, offer: Offer) {
        *self.held.lock() = offer.into();
    }

    /// Answers an [`INSTALL_CALL`] with JSON, and changes nothing: an abort may yet keep the answer from the kernel.
    /// Dropping this stops uv.
    pub async fn answer(self, payload: String) -> Result<String, String> {
        let request: Arc<Request> = Arc::new(serde_json::from_str(&payload).map_err(|error| error.to_string())?);
        let start = self.start.lock().clone().ok_or("no kernel is running")?;
        let (setting, python) = (start.setting.clone(), start.python.clone().unwrap_or_default());
        let held = self.held.lock().clone();
        let (requirements, added) = request.merge(&self.options.packages, &held)?;
        self.admit(&setting, &requirements)?;
        let wanted = if added.is_empty() { requirements.join(", ") } else { added.join(", ") };

        let owned = self.options.is_managed();
        let mut projects = match &setting.reach {
            Reach::Sandbox(trusted) => trusted.skill_paths.clone(),
            Reach::Host | Reach::Elsewhere => self.options.skill_paths.clone(),
        };
        projects.retain(|project| owned && project.join("pyproject.toml").exists());
        // A sandboxed kernel's word on its platform must not decide whose layers it gets or fills.
        let claimed = &request.platform;
        let platform =
            if setting.is_for_sandbox() { format!("{} {claimed}", python.display()) } else { claimed.clone() };
        let (preferred, earlier) = (request.preferred_pins(&held), request.earlier_pins(&held));
        let (to_resolve, asked) = (requirements.clone(), request.clone());
        let install = move |uv: Uv| {
            let (version, refresh) = (&asked.python_version, asked.upgrade);
            let layers = Layers { uv: &uv, python: &python, version, platform: &platform, refresh };
            let wanted = Wanted { requirements: &to_resolve, projects: &projects, preferred: &preferred };
            layers.install(wanted, &asked.base, &earlier)
        };
        let (resolution, layer) = match self.with_uv(start, install).await {
            Ok(installed) => installed,
            Err(Failure::Unknown(names)) => return Ok(serde_json::json!({ "describe": names }).to_string()),
            // A wheel may have been deleted since, or a project edited so that it does not build. A restart must not fail for that.
            Err(_) if request.is_bare() && held.layer.is_some() => {
                (Resolution { pins: request.earlier_pins(&held), ..Resolution::default() }, held.layer.clone())
            }
            Err(Failure::Unresolved(cause)) => {
                return Err(format!(
                    "Cannot install {wanted}:\n{cause}\n\nhint: nothing was changed; check the names and versions"
                ));
            }
            Err(Failure::Breaks { dependent, requirement, cause }) => {
                return Err(format!(
                    "Cannot install {wanted}: it would break the interpreter's {dependent}, which needs {requirement}, \
                     and no other version of that can take its place\n{cause}\n\n\
                     hint: nothing was changed; ask for versions that allow {requirement}, or have the host set \
                     `pythonVersion`, which leaves out the interpreter's packages"
                ));
            }
        };
        let offer = request.offer(&held, requirements, resolution.pins.clone(), layer.clone());
        Ok(serde_json::json!(Answer { layer, added, offer, owned, resolution }).to_string())
    }
}
