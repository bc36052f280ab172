//! Decides where a start's interpreter runs, and which one that is.

mod options;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use options::PlacementOptions;

use crate::error::Error;
use crate::packages::{Installer, Reach, Setting, user_cache, user_cache_or_nowhere};
use crate::process::{Interpreter, check_folder};
use crate::runtime::blocking;
use crate::sandbox::{Launcher, OwnFolders, Placement, Walls};
use crate::types::Variables;

/// An interpreter, and where it runs.
pub struct Site {
    pub interpreter: Interpreter,
    pub placement: Placement,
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
    /// The host's variables under those of the `env` option, whatever the kernel inherits.
    fn all_variables(&self, host: &Variables) -> Variables {
        host.clone().into_iter().chain(self.env.clone()).collect()
    }

    fn far_site(&self, host: &Variables) -> Option<Site> {
        let command = self.confinement.launcher.clone()?;
        let keeps_far_variables = self.inherit_env.as_ref().is_none_or(|inherited| inherited.is_all());
        let launcher = Launcher { command, environment: host.clone(), keeps_far_variables };
        let interpreter = Interpreter::far(self.python.as_deref(), &self.all_variables(host), launcher.name());
        Some(Site { interpreter, placement: Placement::Elsewhere(Arc::new(launcher)) })
    }

    fn walls(&self, host: &Variables) -> Result<Option<Walls>, Error> {
        check_folder(&self.cwd)?;
        self.confinement.sandbox.as_ref().map(|options| Walls::new(options, &self.cwd, host)).transpose()
    }

    fn local_interpreter(&self, host: &Variables, walls: Option<&Walls>) -> Result<Interpreter, Error> {
        let found = Interpreter::find(self.python.as_deref(), &self.all_variables(host), &self.cwd)?.check_exists()?;
        match walls {
            Some(walls) => walls.see_through(found, host),
            None => Ok(found),
        }
    }

    /// For a process that installs nothing and keeps no state. Blocks.
    pub fn plain_site(&self, host: &Variables) -> Result<Site, Error> {
        if let Some(site) = self.far_site(host) {
            return Ok(site);
        }
        let walls = self.walls(host)?;
        let interpreter = self.local_interpreter(host, walls.as_ref())?;
        let cache = user_cache_or_nowhere(host);
        let sandbox = walls.map(|walls| walls.finish(interpreter.path(), &cache, OwnFolders::default())).transpose()?;
        Ok(Site {
            interpreter,
            placement: sandbox.map_or(Placement::Here, |sandbox| Placement::Sandbox(sandbox.into())),
        })
    }

    /// The interpreter that was asked for, or that of the kernel's own environment.
    pub async fn site(&self, host: &Variables, installer: &Installer, own: &Folders<'_>) -> Result<Site, Error> {
        let mut setting = Setting {
            variables: self.all_variables(host),
            cwd: self.cwd.clone(),
            cache: own.cache(host),
            scratch: own.scratch.into(),
            reach: Reach::Host,
        };
        if let Some(site) = self.far_site(host) {
            setting.reach = Reach::Elsewhere;
            installer.prepare(Arc::new(setting), Some(site.interpreter.path())).await.map_err(Error::Start)?;
            return Ok(site);
        }
        let (owned_options, owned_host) = (self.clone(), host.clone());
        let find = move || {
            let walls = owned_options.walls(&owned_host)?;
            match owned_options.local_interpreter(&owned_host, walls.as_ref()) {
                Err(_) if owned_options.environment.python_version.is_some() => Ok((walls, None)),
                found => Ok::<_, Error>((walls, Some(found?.path().to_owned()))),
            }
        };
        // Another thread would cost an ordinary start more than this does.
        let (walls, mut base) = if self.confinement.sandbox.is_some() { blocking(find).await } else { find() }?;
        if let Some(walls) = &walls {
            base = setting.confine(walls, base, &self.environment).map_err(Error::Start)?;
        }
        let setting = Arc::new(setting);
        let python = installer.prepare(setting.clone(), base.as_deref()).await.map_err(Error::Start)?;
        let interpreter = Interpreter::at(python.clone());
        let Some(mut walls) = walls else { return Ok(Site { interpreter, placement: Placement::Here }) };

        let mut folders = setting.folders_for_sandbox(&self.environment);
        folders.private.extend(own.snapshots.into_iter().chain([own.scratch]).map(Into::into));
        folders.shown.push(own.output.into());
        let skills = self.environment.skill_paths.clone();
        let finish = move || {
            base.iter().for_each(|base| walls.show_interpreter(base));
            skills.iter().for_each(|skill| walls.show(skill));
            walls.finish(&python, &setting.cache, folders)
        };
        Ok(Site { interpreter, placement: Placement::Sandbox(blocking(finish).await?.into()) })
    }
}
