//! Remembers a provisioner's packages across restarts, and answers its kernels' calls to install more.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use serde::Serialize;

use super::context::{InstallContext, KernelLocation, TrustedInputs};
use super::dependents::{Failure, Resolution};
use super::layers::{Layers, Wanted};
use super::missing::{Advice, advise};
use super::options::{InstallPolicy, PackageOptions};
use super::request::{Installed, Offer, Request};
use super::uv::Uv;
use super::uv_config::UvConfig;
use super::{requirement, venv};
use crate::error::{Code, Hints, Problem};
use crate::runtime::blocking;
use crate::sys::{self, Runner, prefix_of};

/// The type of the host call that `prelude/environment/packages.py` makes.
pub const INSTALL_CALL: &str = "kernel.install";
/// The Python function that makes that call.
pub const INSTALL_FUNCTION: &str = "environment.packages.install";

const NO_UV: Hints = &["install uv and put it on PATH", "set {uvPath} to one that runs"];

fn problem(text: impl std::fmt::Display, hints: Hints) -> Problem {
    Problem::new(Code::InstallFailed, text, hints)
}

fn no_remote_installs() -> Problem {
    problem(
        "Cannot install packages or interpreters through a `launcher`: uv runs on the host",
        &["install them on the remote side, and set {python} to that interpreter"],
    )
}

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

/// The inputs for uv that were chosen when the latest kernel started.
#[derive(Clone)]
struct Start {
    context: Arc<InstallContext>,
    /// The interpreter that packages are for, whose pip can fetch uv.
    python: Option<PathBuf>,
    /// The prefix of the user's interpreter, unless cells are not trusted with its `pip.conf`.
    prefix: Option<PathBuf>,
}

/// There is one for each provisioner. Clones share their state.
#[derive(Clone)]
pub struct Installer {
    options: Arc<PackageOptions>,
    installed: Arc<Mutex<Installed>>,
    start: Arc<Mutex<Option<Start>>>,
    /// The requirements that the host has asked for. Its requests arrive through the kernel, as a cell's do, and only
    /// this list tells them apart.
    host_requirements: Arc<Mutex<HashSet<String>>>,
    /// Those of the `packages` option, and those that the host's `install` function has approved.
    approved: Arc<Mutex<HashSet<String>>>,
    /// Why the latest install failed.
    last_problem: Arc<Mutex<Option<Problem>>>,
    progress: Arc<dyn Fn(String) + Send + Sync>,
    install_count: Arc<AtomicU64>,
}

impl Installer {
    /// `progress` is told of each step that may take a while.
    pub fn new(options: PackageOptions, progress: impl Fn(String) + Send + Sync + 'static) -> Self {
        let packages = || Arc::new(Mutex::new(options.packages.iter().map(|text| text.trim().into()).collect()));
        let (host_requirements, approved) = (packages(), packages());
        Self {
            options: Arc::new(options),
            installed: Arc::default(),
            start: Arc::default(),
            host_requirements,
            approved,
            last_problem: Arc::default(),
            progress: Arc::new(progress),
            install_count: Arc::default(),
        }
    }

    /// Records the requirements that the host is about to pass to [`INSTALL_FUNCTION`], so that a sandbox allows paths
    /// and URLs among them.
    pub fn allow_host_requirements(&self, argument: &str) {
        let request: Request = serde_json::from_str(argument).unwrap_or_default();
        self.host_requirements.lock().extend(request.requirements.iter().map(|text| text.trim().into()));
    }

    /// The requirements of an [`INSTALL_CALL`] that the host has to be asked about first, if there are any.
    pub fn to_approve(&self, payload: &str) -> Option<Vec<String>> {
        let is_asked = self.options.install == InstallPolicy::Approved;
        let request: Request = serde_json::from_str(payload).ok().filter(|_| is_asked)?;
        let (requirements, _) = request.merge(&self.options.packages, &self.installed.lock()).ok()?;
        Some(self.unapproved(&requirements)).filter(|requirements| !requirements.is_empty())
    }

    pub fn approve(&self, requirements: Vec<String>) {
        self.approved.lock().extend(requirements);
    }

    fn unapproved(&self, requirements: &[String]) -> Vec<String> {
        let approved = self.approved.lock();
        let needs_approval =
            |text: &&String| self.options.install != InstallPolicy::Anything && !approved.contains(*text);
        requirements.iter().filter(needs_approval).cloned().collect()
    }

    /// Refuses requirements that may not be installed where the kernel runs.
    fn check_allowed(&self, context: &InstallContext, requirements: &[String]) -> Result<(), Problem> {
        match &context.location {
            KernelLocation::Host => Ok(()),
            KernelLocation::Remote => Err(no_remote_installs()),
            KernelLocation::Sandbox(TrustedInputs { refusal: Some(refusal), .. }) => Err(refusal.clone()),
            KernelLocation::Sandbox(_) => {
                let host_requirements = self.host_requirements.lock();
                match requirements
                    .iter()
                    .find(|text| !requirement::is_by_name(text) && !host_requirements.contains(*text))
                {
                    Some(text) => Err(problem(
                        format!("Cannot install {text:?}: a sandboxed cell may ask only for packages by name"),
                        &["the host can install a wheel's path or URL with `install()`"],
                    )),
                    None => Ok(()),
                }
            }
        }
    }

    /// What to do about a `ModuleNotFoundError` with this message, in a kernel that was started in `cwd`.
    pub fn advise(&self, message: &str, cwd: &Path) -> Option<Advice> {
        let context = self.start.lock().as_ref()?.context.clone();
        let can_install = self.options.install != InstallPolicy::Nothing && self.check_allowed(&context, &[]).is_ok();
        advise(message, cwd, can_install)
    }

    /// Whether a new kernel has anything to install.
    pub fn has_packages(&self) -> bool {
        self.options.is_managed() || !self.installed.lock().requirements.is_empty()
    }

    /// Returns the interpreter to run: `base`, or that of the kernel's own virtual environment, which it creates.
    /// Dropping the future kills uv.
    pub async fn prepare(&self, context: Arc<InstallContext>, base: Option<&Path>) -> Result<PathBuf, Problem> {
        if matches!(context.location, KernelLocation::Remote) && self.options.is_managed() {
            return Err(no_remote_installs());
        }
        let folder = context.scratch.join("venv");
        let python = base.filter(|_| !self.options.is_managed()).map_or_else(|| sys::python_in(&folder), Into::into);
        self.options.packages.iter().try_for_each(|text| requirement::checked(text).map(drop))?;
        let prefix = base.filter(|_| !context.is_for_sandbox()).and_then(prefix_of).map(PathBuf::from);
        let start = Start { context: context.clone(), python: base.map(PathBuf::from), prefix };
        if self.options.is_managed() && !python.exists() {
            let version = self.options.python_version.clone();
            let named = version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
            (self.progress)(format!("Creating a Python{named} environment..."));
            let create = move |uv: &Uv| venv::create(uv, &folder, version.as_deref(), uv.python.as_deref());
            self.with_uv(start.clone(), create).await.map_err(|(cause, lacks_uv)| {
                let hints = if lacks_uv { NO_UV } else { &["check {pythonVersion} and {python}"] };
                problem(format!("Cannot create a Python{named} environment:\n{cause}"), hints)
            })?;
        }
        // For a sandbox, give uv the real interpreter. That of the virtual environment would run `.pth` files, which
        // cells can write.
        let real = match &context.location {
            KernelLocation::Sandbox(_) if self.options.is_managed() => python.canonicalize().ok(),
            KernelLocation::Sandbox(trusted) => trusted.python.clone(),
            KernelLocation::Host | KernelLocation::Remote => None,
        };
        *self.start.lock() = Some(Start { python: real.or_else(|| Some(python.clone())), ..start });
        Ok(python)
    }

    /// A failure comes with whether its cause was that no uv could be had.
    async fn with_uv<T: Send + 'static, E: From<String> + Send + 'static>(
        &self,
        Start { context, python, prefix }: Start,
        work: impl FnOnce(&Uv) -> Result<T, E> + Send + 'static,
    ) -> Result<T, (E, bool)> {
        let (runner, _kill_on_drop) = Runner::new().map_err(|error| (error.to_string().into(), false))?;
        let (chosen, progress) = (self.options.uv_path.clone(), self.progress.clone());
        blocking(move || {
            let (config, progress) =
                (UvConfig::read(&context, prefix.as_deref()), Box::new(move |line| progress(line)));
            let uv = Uv { context, config, runner, chosen, python, progress, program: Default::default() };
            work(&uv).map_err(|error| (error, uv.program.get().is_some_and(Result::is_err)))
        })
        .await
    }

    /// Records an install, once the kernel reports that it has switched to the new layer.
    pub fn confirm(&self, offer: Offer) {
        *self.installed.lock() = offer.into();
        self.install_count.fetch_add(1, Ordering::Relaxed);
    }

    /// Rises with each install, so that a copy of the kernel can be told to lack one.
    pub fn install_count(&self) -> u64 {
        self.install_count.load(Ordering::Relaxed)
    }

    /// Builds the layer for an [`INSTALL_CALL`], and returns the answer as JSON. Nothing is recorded until
    /// [`Self::confirm`], since an abort may keep the answer from reaching the kernel. Dropping the future kills uv.
    pub async fn answer(self, payload: String) -> Result<String, String> {
        self.install(&payload).await.map_err(|problem| self.last_problem.lock().insert(problem).to_string())
    }

    /// The problem behind a failure of [`INSTALL_FUNCTION`]. Only its message has come back through the kernel.
    pub fn explain(&self, message: String) -> Problem {
        let known = self.last_problem.lock().take().filter(|problem| problem.to_string() == message);
        known.unwrap_or_else(|| problem(message, &[]))
    }

    async fn install(&self, payload: &str) -> Result<String, Problem> {
        let request: Arc<Request> = Arc::new(serde_json::from_str(payload).map_err(|error| problem(error, &[]))?);
        let start = self.start.lock().clone().ok_or_else(|| problem("no kernel is running", &[]))?;
        let (context, python) = (start.context.clone(), start.python.clone().unwrap_or_default());
        let installed = self.installed.lock().clone();
        let (requirements, added) = request.merge(&self.options.packages, &installed)?;
        self.check_allowed(&context, &requirements)?;
        let refused = self.unapproved(&requirements).join(", ");
        if !refused.is_empty() {
            let hints = &["nothing was changed; use what is installed already"];
            return Err(problem(format!("Cannot install {refused}: the host does not allow it"), hints));
        }
        let wanted = if added.is_empty() { requirements.join(", ") } else { added.join(", ") };

        let owned = self.options.is_managed();
        let mut projects = match &context.location {
            KernelLocation::Sandbox(trusted) => trusted.skill_paths.clone(),
            KernelLocation::Host | KernelLocation::Remote => self.options.skill_paths.clone(),
        };
        projects.retain(|project| owned && project.join("pyproject.toml").exists());
        // A sandboxed kernel could lie about its platform to reach another interpreter's layers, so add the
        // interpreter's path to the key.
        let claimed = &request.platform;
        let platform =
            if context.is_for_sandbox() { format!("{} {claimed}", python.display()) } else { claimed.clone() };
        let (preferred, earlier) = (request.preferred_pins(&installed), request.earlier_pins(&installed));
        let (to_resolve, asked) = (requirements.clone(), request.clone());
        let install = move |uv: &Uv| {
            let (version, refresh) = (&asked.python_version, asked.upgrade);
            let layers = Layers { uv, python: &python, version, platform: &platform, refresh };
            let wanted = Wanted { requirements: &to_resolve, projects: &projects, preferred: &preferred };
            layers.install(wanted, &asked.base, &earlier)
        };
        let (resolution, layer) = match self.with_uv(start, install).await {
            Ok(installed) => installed,
            Err((Failure::Unknown(names), _)) => return Ok(serde_json::json!({ "describe": names }).to_string()),
            // A restart must not fail because a wheel has since been deleted, or a project no longer builds.
            Err(_) if request.is_bare() && installed.layer.is_some() => {
                tracing::warn!("could not resolve the kernel's packages again: reusing the layer that it had");
                (
                    Resolution { pins: request.earlier_pins(&installed), ..Resolution::default() },
                    installed.layer.clone(),
                )
            }
            Err((Failure::Unresolved(cause), lacks_uv)) => {
                let hints = if lacks_uv { NO_UV } else { &["nothing was changed; check the names and versions"] };
                return Err(problem(format!("Cannot install {wanted}:\n{cause}"), hints));
            }
            Err((Failure::Breaks { dependent, requirement, cause }, _)) => {
                let text = format!(
                    "Cannot install {wanted}: it would break the interpreter's {dependent}, which needs {requirement}, \
                     and no other version of that can take its place\n{cause}"
                );
                let hints = &["have the host set {pythonVersion}, which leaves out the interpreter's packages"];
                let first = format!("nothing was changed; ask for versions that allow {requirement}");
                return Err(problem(text, hints).with_first_hint(first));
            }
        };
        let offer = request.offer(&installed, requirements, resolution.pins.clone(), layer.clone());
        Ok(serde_json::json!(Answer { layer, added, offer, owned, resolution }).to_string())
    }
}
