//! Chooses a kernel's interpreter and where it runs (locally, in a sandbox, or through a launcher), and starts it
//! there.

mod choice;
mod interpreter;
mod options;
mod project;
mod spawn;
mod versions;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use choice::ProjectChoice;
pub use interpreter::Interpreter;
use interpreter::check_folder;
pub use options::PlacementOptions;

use crate::cache::{user_cache, user_cache_or_nowhere};
use crate::error::{Code, Error};
use crate::launcher::Launcher;
use crate::packages::{InstallContext, Installer, KernelLocation};
use crate::runtime::blocking;
use crate::sandbox::{OwnFolders, Sandbox, SandboxBuilder};
use crate::sys;
use crate::types::Variables;

/// An interpreter, and where it runs.
pub struct Target {
    pub interpreter: Interpreter,
    placement: Placement,
    /// The project's environment, if the interpreter is that one's or is built on it.
    project: Option<PathBuf>,
}

enum Placement {
    Local,
    Sandbox(Box<Sandbox>),
    Remote(Launcher),
}

/// The folders of a provisioner that its kernels need, or must not see.
pub struct Folders<'a> {
    pub scratch: &'a Path,
    pub output: &'a Path,
    pub snapshots: Option<&'a Path>,
}

impl Folders<'_> {
    /// Where bytecode and packages are kept.
    pub fn cache(&self, host: &Variables) -> PathBuf {
        user_cache(host).unwrap_or_else(|| self.scratch.into())
    }
}

impl PlacementOptions {
    /// The host's variables, overridden by the `env` option. `inheritEnv` does not apply: these are for finding
    /// programs, not for the kernel.
    fn all_variables(&self, host: &Variables) -> Variables {
        host.clone().into_iter().chain(self.env.clone()).collect()
    }

    fn remote_target(&self, host: &Variables) -> Result<Option<Target>, Error> {
        let Some(command) = self.confinement.launcher.clone() else { return Ok(None) };
        if !sys::HAS_LAUNCHERS {
            let text = "Cannot start Python through a launcher: launchers need Linux or macOS".to_owned();
            return Err(Error::start(Code::StartFailed, text, &["leave out {launcher}", "run the host inside WSL"]));
        }
        let keeps_remote_variables = self.inherit_env.as_ref().is_none_or(|inherited| inherited.is_all());
        let launcher = Launcher { command, environment: host.clone(), keeps_remote_variables };
        let interpreter = Interpreter::remote(self.python.as_deref(), &self.all_variables(host), launcher.name());
        Ok(Some(Target { interpreter, placement: Placement::Remote(launcher), project: None }))
    }

    fn builder(&self, host: &Variables) -> Result<Option<SandboxBuilder>, Error> {
        check_folder(&self.cwd)?;
        self.confinement.sandbox.as_ref().map(|options| SandboxBuilder::new(options, &self.cwd, host)).transpose()
    }

    fn local_interpreter(&self, host: &Variables, builder: Option<&SandboxBuilder>) -> Result<Interpreter, Error> {
        let found = Interpreter::find(self.python.as_deref(), &self.all_variables(host), &self.cwd)?.check_exists()?;
        match builder {
            Some(builder) => {
                builder.resolve_shim(found.path(), host).map(Interpreter::at).map_err(|error| found.shim_failed(error))
            }
            None => Ok(found),
        }
    }

    /// Like [`Self::resolve`], for a process that installs no packages and keeps no state. It is started
    /// ahead of need, so it never runs in a project's environment. Blocks.
    pub fn resolve_plain(&self, host: &Variables) -> Result<Target, Error> {
        if let Some(target) = self.remote_target(host)? {
            return Ok(target);
        }
        let builder = self.builder(host)?;
        let interpreter = self.local_interpreter(host, builder.as_ref())?;
        let cache = user_cache_or_nowhere(host);
        let sandbox =
            builder.map(|builder| builder.finish(interpreter.path(), &cache, OwnFolders::default())).transpose()?;
        Ok(Target {
            interpreter,
            placement: sandbox.map_or(Placement::Local, |sandbox| Placement::Sandbox(sandbox.into())),
            project: None,
        })
    }

    /// Finds the interpreter, creates the kernel's own virtual environment if the options ask for one, and prepares the
    /// sandbox. `project` is what [`ProjectChoice::choose`] gave.
    pub async fn resolve(
        &self,
        host: &Variables,
        project: Option<PathBuf>,
        installer: &Installer,
        own: &Folders<'_>,
    ) -> Result<Target, Error> {
        let mut context = InstallContext {
            variables: self.all_variables(host),
            cwd: self.cwd.clone(),
            cache: own.cache(host),
            scratch: own.scratch.into(),
            location: KernelLocation::Host,
        };
        if let Some(target) = self.remote_target(host)? {
            context.location = KernelLocation::Remote;
            installer.prepare(Arc::new(context), Some(target.interpreter.path())).await.map_err(Error::Start)?;
            return Ok(target);
        }
        let (owned_options, owned_host) = (self.clone(), host.clone());
        let found = project.as_deref().map(sys::python_in);
        let is_found = found.is_some();
        let find = move || {
            let builder = owned_options.builder(&owned_host)?;
            match owned_options.local_interpreter(&owned_host, builder.as_ref()) {
                Err(_) if is_found || owned_options.environment.python_version.is_some() => Ok((builder, None)),
                found => Ok::<_, Error>((builder, Some(found?.path().to_owned()))),
            }
        };
        // Only a sandbox makes this slow. Without one, handing it to another thread would take longer than doing it
        // here.
        let (builder, mut base) = if self.confinement.sandbox.is_some() { blocking(find).await } else { find() }?;
        if let Some(builder) = &builder {
            // uv runs on the host, so it gets the interpreter on PATH even if the kernel has the project's.
            base = context.confine(builder, base, &self.environment).map_err(Error::Start)?;
        }
        let base = found.or(base);
        let context = Arc::new(context);
        let python = installer.prepare(context.clone(), base.as_deref()).await.map_err(Error::Start)?;
        let interpreter = Interpreter::of_local_kernel(python.clone());
        let Some(mut builder) = builder else {
            return Ok(Target { interpreter, placement: Placement::Local, project });
        };

        let mut folders = context.folders_for_sandbox(&self.environment);
        folders.private.extend(own.snapshots.into_iter().chain([own.scratch]).map(Into::into));
        folders.shown.push(own.output.into());
        let skills = self.environment.skill_paths.clone();
        let finish = move || {
            base.iter().for_each(|base| builder.show_interpreter(base));
            skills.iter().for_each(|skill| builder.show(skill));
            builder.finish(&python, &context.cache, folders)
        };
        Ok(Target { interpreter, placement: Placement::Sandbox(blocking(finish).await?.into()), project })
    }
}
