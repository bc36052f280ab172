//! Has setuptools build a local project from its sources alone.
//!
//! It packs whatever is in the project's `build` folder, where a module that has since been deleted or renamed lives on.
//! So each install has it build in a new folder.

use std::path::PathBuf;
use std::{fs, io};

use tempfile::NamedTempFile;

use super::requirement::is_direct;
use super::setting::Setting;
use crate::types::Variables;

/// Names a file of settings for every project that setuptools builds.
const VARIABLE: &str = "DIST_EXTRA_CONFIG";

/// Dropping it removes what the builds left.
pub struct SourceBuild {
    _settings: NamedTempFile,
    folders: Vec<PathBuf>,
}

impl SourceBuild {
    /// Adds to `variables`, unless no pin is a local folder or the user has such settings already.
    pub fn prepare(pins: &[String], setting: &Setting, variables: &mut Variables) -> io::Result<Option<Self>> {
        let paths = pins.iter().filter(|pin| is_direct(pin)).map(|pin| setting.cwd.join(path_in(pin)));
        let projects: Vec<_> = paths.filter(|path| path.is_dir()).collect();
        if projects.is_empty() || variables.contains_key(VARIABLE) {
            return Ok(None);
        }
        // Relative, since uv builds several projects at once.
        let folder = format!("build/{}", uuid::Uuid::new_v4().simple());
        let settings = NamedTempFile::new_in(&setting.scratch)?;
        fs::write(&settings, format!("[build]\nbuild_base = {folder}\n"))?;
        variables.insert(VARIABLE.into(), settings.path().to_string_lossy().into());
        Ok(Some(Self { _settings: settings, folders: projects.iter().map(|project| project.join(&folder)).collect() }))
    }
}

impl Drop for SourceBuild {
    fn drop(&mut self) {
        for folder in &self.folders {
            let _ = fs::remove_dir_all(folder);
            // `build` itself goes only if it is empty.
            let _ = folder.parent().map(fs::remove_dir);
        }
    }
}

fn path_in(pin: &str) -> String {
    let location = pin.split_once(" @ ").map_or(pin, |(_, location)| location);
    location.strip_prefix("file://").map_or(location.into(), |path| path.replace("%20", " "))
}
