//! Knows what a provisioner's kernels are to have, across restarts, and answers their calls for more.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;

use super::layers::Layers;
use super::options::PackageOptions;
use super::request::{Held, Offer, Request};
use super::setting::{Reach, Setting, Trusted};
use super::uv::Uv;
use super::{requirement, venv};
use crate::runtime::blocking;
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
}

/// The latest start's setting, and the interpreter that it runs.
type Start = (Arc<Setting>, PathBuf);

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

    /// Notes that the kernel has switched to the layer of an answer.
    pub fn confirm(&self, offer: Offer) {
        *self.held.lock() = offer.into();
    }

    /// Answers an [`INSTALL_CALL`] with JSON, and changes nothing: an abort may yet keep the answer from the kernel.
    /// Dropping this stops uv.
    pub async fn answer(self, payload: String) -> Result<String, String> {
        let request: Request = serde_json::from_str(&payload).map_err(|error| error.to_string())?;
        let (setting, python) = self.start.lock().clone().ok_or("no kernel is running")?;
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
        let (base, preferred, refresh) = (request.base_pins(), request.preferred_pins(&held), request.upgrade);
        let (to_resolve, pip_python) = (requirements.clone(), Some(python.clone()));
        let install = move |uv: Uv| {
            let layers = Layers { uv: &uv, python: &python, platform: &platform, refresh };
            let pins = layers.resolve(&to_resolve, &projects, &preferred)?;
            let missing: Vec<_> = pins.iter().filter(|pin| !base.contains(pin)).cloned().collect();
            Ok((pins, (!missing.is_empty()).then(|| layers.build(&missing)).transpose()?))
        };
        let (pins, layer) = self.with_uv(setting, pip_python, install).await.map_err(|cause| {
            format!("Cannot install {wanted}:\n{cause}\n\nhint: nothing was changed; check the names and versions")
        })?;
        let offer = request.offer(&held, requirements, pins);
        Ok(serde_json::json!(Answer { layer, added, offer, owned }).to_string())
    }
}
