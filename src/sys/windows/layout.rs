//! Where Python, pip and uv keep their files, and how variables are named.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::types::Variables;

/// With the extension, so that a version manager's batch file is passed over. `py` runs the newest one installed.
pub const PYTHON_NAMES: [&str; 3] = ["python.exe", "python3.exe", "py.exe"];
pub const PIP_CONFIG_NAME: &str = "pip.ini";

/// The one spelling of a variable's name, which may come in any case.
pub fn variable_name(name: &str) -> String {
    name.to_uppercase()
}

fn folder_in(variables: &Variables, name: &str) -> Option<PathBuf> {
    variables.get(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

pub fn home(variables: &Variables) -> Option<PathBuf> {
    folder_in(variables, "USERPROFILE")
}

pub fn cache_folder(variables: &Variables) -> Option<PathBuf> {
    folder_in(variables, "LOCALAPPDATA")
}

/// Whether to prefer any other Python. Windows puts a `python.exe` on PATH that may only advertise its store.
pub fn is_last_resort(python: &Path) -> bool {
    python.parent().is_some_and(|folder| folder.ends_with("WindowsApps"))
}

/// The interpreter of a virtual or a conda environment.
pub fn python_in(prefix: &Path) -> PathBuf {
    prefix.join(if prefix.join("conda-meta").exists() { "python.exe" } else { r"Scripts\python.exe" })
}

/// The installation or environment of the interpreter `program`.
pub fn prefix_of(program: &Path) -> Option<&Path> {
    let folder = program.parent()?;
    if folder.file_name().is_some_and(|name| name.eq_ignore_ascii_case("Scripts")) {
        folder.parent()
    } else {
        Some(folder)
    }
}

/// The `site-packages` folder of the environment at `prefix`.
pub fn site_packages(prefix: &Path) -> Option<PathBuf> {
    Some(prefix.join(r"Lib\site-packages")).filter(|folder| folder.is_dir())
}

/// The machine's folders for [`PIP_CONFIG_NAME`], and the user's, each in rising order of precedence.
pub fn pip_config_folders(variables: &Variables, _cwd: &Path) -> [Vec<PathBuf>; 2] {
    let pip_in =
        |names: &[&str]| names.iter().filter_map(|name| Some(folder_in(variables, name)?.join("pip"))).collect();
    [pip_in(&["PROGRAMDATA"]), pip_in(&["USERPROFILE", "APPDATA"])]
}

/// The folders that may hold `uv/uv.toml`, the user's first.
pub fn uv_config_folders(variables: &Variables, _cwd: &Path) -> Vec<PathBuf> {
    ["APPDATA", "PROGRAMDATA"].into_iter().filter_map(|name| folder_in(variables, name)).collect()
}

/// Writes a command that runs pip with the interpreter beside it.
pub fn write_pip_command(path: &Path) -> io::Result<()> {
    write_command(path, r#""%~dp0python.exe" -m pip"#, r#""${0%/*}/python" -m pip"#)
}

/// Points the command at `path` to the first `python` on PATH, if it is a script of the interpreter `python`.
pub fn detach_script(path: &Path, python: &Path) -> io::Result<()> {
    // uv makes it a small program that holds the interpreter's path, and a zip file which Python can run.
    let Some(content) = fs::read(path).ok().filter(|_| path.extension() == Some("exe".as_ref())) else { return Ok(()) };
    let has = |part: &[u8]| memchr::memmem::find(&content, part).is_some();
    if !has(b"__main__.py") || !has(python.file_name().unwrap_or_default().as_encoded_bytes()) {
        return Ok(());
    }
    let command = path.with_extension("");
    super::rename(path, &path.with_extension("pyz"))?;
    write_command(&command, r#"python "%~dpn0.pyz""#, r#"python "$0.pyz""#)
}

/// Git Bash does not look for batch files, so each shell gets its own.
fn write_command(path: &Path, for_cmd: &str, for_bash: &str) -> io::Result<()> {
    fs::write([path.as_os_str(), ".cmd".as_ref()].join("".as_ref()), format!("@{for_cmd} %*\r\n"))?;
    fs::write(path, format!("#!/bin/sh\nexec {for_bash} \"$@\"\n"))
}
