//! Has setuptools build a local project from its sources alone.
//!
//! setuptools packs whatever is in the project's `build` folder, including modules that have since been deleted or
//! renamed. So each install gives it a new build folder.

use std::path::PathBuf;
use std::{fs, io};

use tempfile::NamedTempFile;

use super::context::InstallContext;
use super::requirement;
use crate::log::OrWarn;
use crate::types::Variables;

/// Names a file of settings for every project that setuptools builds.
const VARIABLE: &str = "DIST_EXTRA_CONFIG";

/// Dropping it removes what the builds left.
pub struct SourceBuild {
    _settings: NamedTempFile,
    folders: Vec<PathBuf>,
}

impl SourceBuild {
    /// Points setuptools at a new build folder through `variables`. Does nothing if no pin is a local folder, or if the
    /// user has set that variable.
    pub fn prepare(pins: &[String], context: &InstallContext, variables: &mut Variables) -> io::Result<Option<Self>> {
        let paths = pins.iter().filter_map(|pin| requirement::path(pin)).map(|path| context.cwd.join(path));
        let projects: Vec<_> = paths.filter(|path| path.is_dir()).collect();
        if projects.is_empty() || variables.contains_key(VARIABLE) {
            return Ok(None);
        }
        // A relative path, so that projects which uv builds at the same time do not share the folder.
        let folder = format!("build/{}", uuid::Uuid::new_v4().simple());
        let settings = NamedTempFile::new_in(&context.scratch)?;
        fs::write(&settings, format!("[build]\nbuild_base = {folder}\n"))?;
        variables.insert(VARIABLE.into(), settings.path().to_string_lossy().into());
        Ok(Some(Self { _settings: settings, folders: projects.iter().map(|project| project.join(&folder)).collect() }))
    }
}

impl Drop for SourceBuild {
    fn drop(&mut self) {
        for folder in &self.folders {
            if folder.exists() {
                fs::remove_dir_all(folder).or_warn("remove a project's build folder");
            }
            // This fails, as it should, if the user has files in `build`.
            let _ = folder.parent().map(fs::remove_dir);
        }
    }
}
