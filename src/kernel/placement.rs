//! Decides where a start's interpreter runs, and which one that is.

use std::path::PathBuf;
use std::sync::Arc;

use super::desk::Life;
use super::driver::Driver;
use super::options::{Options, Variables};
use crate::confinement::{Launcher, OwnFolders, Placement, Walls};
use crate::environment::{Reach, Setting, user_cache, user_cache_or_nowhere};
use crate::error::Error;
use crate::process::{Interpreter, check_folder};
use crate::runtime::blocking;

/// An interpreter, and where it runs.
pub struct Site {
    pub interpreter: Interpreter,
    pub placement: Placement,
}

impl Options {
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
}

impl Driver {
    pub(super) fn cache(&self, life: &Life) -> PathBuf {
        user_cache(&life.host_environment).unwrap_or_else(|| self.scratch.clone())
    }

    /// The interpreter that was asked for, or that of the kernel's own environment.
    pub(super) async fn site(&self, life: &Life) -> Result<Site, Error> {
        let (options, host) = (&self.options, &life.host_environment);
        let mut setting = Setting {
            variables: options.all_variables(host),
            cwd: options.cwd.clone(),
            cache: self.cache(life),
            scratch: self.scratch.clone(),
            reach: Reach::Host,
        };
        if let Some(site) = options.far_site(host) {
            setting.reach = Reach::Elsewhere;
            self.installer.prepare(Arc::new(setting), Some(site.interpreter.path())).await.map_err(Error::Start)?;
            return Ok(site);
        }
        let (owned_options, owned_host) = (options.clone(), host.clone());
        let find = move || {
            let walls = owned_options.walls(&owned_host)?;
            match owned_options.local_interpreter(&owned_host, walls.as_ref()) {
                Err(_) if owned_options.environment.python_version.is_some() => Ok((walls, None)),
                found => Ok::<_, Error>((walls, Some(found?.path().to_owned()))),
            }
        };
        // Another thread would cost an ordinary start more than this does.
        let (walls, mut base) = if options.confinement.sandbox.is_some() { blocking(find).await } else { find() }?;
        if let Some(walls) = &walls {
            base = setting.confine(walls, base, &options.environment).map_err(Error::Start)?;
        }
        let setting = Arc::new(setting);
        let python = self.installer.prepare(setting.clone(), base.as_deref()).await.map_err(Error::Start)?;
        let interpreter = Interpreter::at(python.clone());
        let Some(mut walls) = walls else { return Ok(Site { interpreter, placement: Placement::Here }) };

        let mut folders = setting.folders_for_sandbox(&options.environment);
        folders.private.extend(options.state.snapshot_dir.iter().chain([&self.scratch]).cloned());
        folders.shown.push(self.output_folder.path().into());
        let skills = options.environment.skill_paths.clone();
        let finish = move || {
            base.iter().for_each(|base| walls.show_interpreter(base));
            skills.iter().for_each(|skill| walls.show(skill));
            walls.finish(&python, &setting.cache, folders)
        };
        Ok(Site { interpreter, placement: Placement::Sandbox(blocking(finish).await?.into()) })
    }
}
