//! Remembers which of a project's environments a provisioner's first kernel ran in, or that it ran in none.
//!
//! Variables must meet the packages that made them. So a `.venv` that appears later, or a nearer one, changes nothing
//! for a restart, a fork or a resume. Every function here blocks, for a few system calls.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Interpreter, PlacementOptions, project};
use crate::error::Error;
use crate::log::OrWarn;
use crate::store::{ENVIRONMENT_FILE, has_snapshots};
use crate::sys;
use crate::types::Variables;

/// There is one for each provisioner.
#[derive(Default)]
pub struct ProjectChoice {
    /// Set once a kernel has started.
    kept: Mutex<Option<Option<PathBuf>>>,
    /// That of the provisioner whose work this one carries on.
    predecessor: Mutex<Weak<Self>>,
}

impl ProjectChoice {
    /// Has the first start choose as `predecessor` did.
    pub fn follow(&self, predecessor: &Arc<Self>) {
        *self.predecessor.lock() = Arc::downgrade(predecessor);
    }

    /// The project's environment for the next start, unless the options or the variables choose an interpreter.
    pub fn choose(&self, options: &PlacementOptions, host: &Variables, snapshots: Option<&Path>) -> Option<PathBuf> {
        if !options.allows_project() || options.named_interpreter(host).is_some() {
            return None;
        }
        let own = self.kept.lock().clone();
        let earlier = own.or_else(|| self.predecessor.lock().upgrade()?.kept.lock().clone()).or_else(|| {
            let folder = snapshots.filter(|folder| has_snapshots(folder))?;
            Some(project::read(&folder.join(ENVIRONMENT_FILE)).map(PathBuf::from))
        });
        match earlier {
            Some(None) => None,
            Some(Some(prefix)) if project::is_usable(&prefix) => Some(prefix),
            _ => options.find_project(host),
        }
    }

    /// Call it when a kernel has started with what [`Self::choose`] gave.
    pub fn keep(
        &self,
        chosen: Option<PathBuf>,
        options: &PlacementOptions,
        host: &Variables,
        snapshots: Option<&Path>,
    ) {
        // The project's environment may be active now, and not when the conversation is resumed.
        let chosen = chosen.or_else(|| {
            let named = snapshots.and_then(|_| options.named_interpreter(host))?.ok()?;
            options.find_project(host).filter(|prefix| named.path().parent() == sys::python_in(prefix).parent())
        });
        if let Some(folder) = snapshots {
            record(folder, chosen.as_deref()).or_warn("record the kernel's environment");
        }
        *self.kept.lock() = Some(chosen);
    }
}

fn record(folder: &Path, prefix: Option<&Path>) -> io::Result<()> {
    let (file, text) = (folder.join(ENVIRONMENT_FILE), prefix.and_then(Path::to_str));
    if project::read(&file).as_deref() == text {
        return Ok(());
    }
    if file.exists() {
        fs::remove_file(&file)?;
    }
    let Some(text) = text else { return Ok(()) };
    sys::create_private_folder(folder)?;
    sys::create_private_file(&file)?.write_all(text.as_bytes())
}

impl PlacementOptions {
    /// A launcher's files are elsewhere. With `packages`, uv would have to run the found interpreter on a sandbox's host.
    fn allows_project(&self) -> bool {
        self.confinement.launcher.is_none()
            && self.environment.python_version.is_none()
            && !(self.confinement.sandbox.is_some() && self.environment.is_managed())
    }

    fn named_interpreter(&self, host: &Variables) -> Option<Result<Interpreter, Error>> {
        Interpreter::named(self.python.as_deref(), &self.all_variables(host), &self.cwd)
    }

    fn find_project(&self, host: &Variables) -> Option<PathBuf> {
        project::find(&self.cwd, sys::home(host).as_deref())
    }
}
