//! The virtual environment that a kernel owns. It holds no packages itself, so it is quick to make.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::uv::Uv;
use crate::cache::entry_name;
use crate::log::OrWarn;
use crate::sandbox::is_script;
use crate::sys::{self, prefix_of, site_packages};

/// Creates the environment with Python `version`, or else on top of the interpreter `base`, whose packages stay
/// visible.
pub fn create(uv: &Uv, folder: &Path, version: Option<&str>, base: Option<&Path>) -> Result<(), String> {
    let base = base.filter(|_| version.is_none());
    let Some(key) = base.and_then(identity) else {
        return make(uv, folder, version, base);
    };
    // Running uv would take as long as the rest of the start, so what it made for this interpreter is copied.
    let template = uv.context.cache.join("venvs").join(entry_name(key));
    if !template.exists() {
        make(uv, &template, None, base)?;
    }
    sys::build_folder(folder, |draft| sys::copy_folder(&template, draft).map_err(|error| error.to_string()))
}

/// A cache key that changes when the interpreter does. A script has none, since it may run another Python each time.
fn identity(python: &Path) -> Option<String> {
    let real = python.canonicalize().ok()?;
    let modified = real.metadata().ok()?.modified().ok()?;
    let settings = fs::read_to_string(prefix_of(python)?.join("pyvenv.cfg")).ok();
    (!is_script(&real)).then(|| format!("{:?}", (python, real, modified, settings)))
}

fn make(uv: &Uv, folder: &Path, version: Option<&str>, base: Option<&Path>) -> Result<(), String> {
    let mut request = OsString::from("--python=");
    let mut variables = uv.config.variables.clone();
    match version {
        Some(version) => {
            request.push(version);
            variables.entry("PATH".into()).and_modify(|path| *path = without_shims(path, version));
        }
        None => request.push(base.unwrap_or(Path::new("python3"))),
    }
    let base_venv = base.and_then(prefix_of).filter(|prefix| prefix.join("pyvenv.cfg").exists());
    let sees_system = base_venv.map_or(base.is_some(), |prefix| {
        fs::read_to_string(prefix.join("pyvenv.cfg"))
            .is_ok_and(|text| text.contains("include-system-site-packages = true"))
    });
    sys::build_folder(folder, |draft| {
        let flags = ["venv", "--no-project", "--allow-existing"]
            .into_iter()
            .chain(sees_system.then_some("--system-site-packages"));
        uv.run(flags.map(OsString::from).chain([request, draft.into()]), &variables)?;
        let finish = || {
            // uv's patch for distutils would be compiled anew at every start.
            if let Some(patch) = site_packages(draft).map(|ours| ours.join("_virtualenv.pth")).filter(|it| it.exists())
            {
                fs::remove_file(patch).or_warn("remove uv's patch for distutils");
            }
            if let Some((ours, theirs)) = site_packages(draft).zip(base_venv.and_then(site_packages)) {
                // A JSON string is a Python string too, so the path stays text.
                fs::write(
                    ours.join("base.pth"),
                    format!("import site; site.addsitedir({})\n", serde_json::json!(theirs)),
                )?;
            }
            // Without these, `!pip install` would find some other interpreter's pip, and change that interpreter.
            let python = sys::python_in(draft);
            ["pip", "pip3"].into_iter().try_for_each(|name| sys::write_pip_command(&python.with_file_name(name)))
        };
        finish().map_err(|error: std::io::Error| error.to_string())
    })
}

/// Replaces pyenv's `shims` folder in `path` with the `bin` folder of each version. The shim of a version that is not
/// selected fails, and uv would stop searching there.
fn without_shims(path: &str, wanted: &str) -> String {
    let folders = env::split_paths(path).flat_map(|folder| match fs::read_dir(folder.with_file_name("versions")) {
        Ok(versions) if folder.ends_with("shims") => likeliest_first(versions, wanted),
        _ => vec![folder],
    });
    env::join_paths(folders).ok().and_then(|joined| joined.into_string().ok()).unwrap_or_else(|| path.into())
}

/// Sorts the wanted version first, and leaves out Python 2: uv tries each in turn, and stops searching at a Python 2.
fn likeliest_first(versions: fs::ReadDir, wanted: &str) -> Vec<PathBuf> {
    let mut versions: Vec<_> = versions.flatten().filter(|entry| entry.path().join("bin/python3").exists()).collect();
    versions.sort_by_cached_key(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        let numbers: Vec<_> = name.split('.').map(|part| part.parse::<u32>().ok()).collect();
        Reverse((name.starts_with(wanted), numbers))
    });
    versions.iter().map(|entry| entry.path().join("bin")).collect()
}
