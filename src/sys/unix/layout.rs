//! Where Python, pip and uv keep their files, and how variables are named.

use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::types::Variables;

pub const PYTHON_NAMES: [&str; 2] = ["python3", "python"];
pub const PIP_CONFIG_NAME: &str = "pip.conf";

/// The one spelling of a variable's name.
pub fn variable_name(name: &str) -> String {
    name.into()
}

pub fn home(variables: &Variables) -> Option<PathBuf> {
    variables.get("HOME").filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub fn cache_folder(variables: &Variables) -> Option<PathBuf> {
    home(variables).filter(|home| home.is_absolute()).map(|home| home.join(".cache"))
}

/// Whether to prefer any other Python. Apple's starts version 3.9, or offers to install the developer tools.
pub fn is_last_resort(python: &Path) -> bool {
    cfg!(target_os = "macos") && python == Path::new("/usr/bin/python3")
}

/// The interpreter of a virtual or a conda environment.
pub fn python_in(prefix: &Path) -> PathBuf {
    prefix.join("bin/python")
}

/// The installation or environment of the interpreter `program`: the parent of its `bin` folder.
pub fn prefix_of(program: &Path) -> Option<&Path> {
    program.parent()?.parent()
}

/// The `site-packages` folder of the environment at `prefix`.
pub fn site_packages(prefix: &Path) -> Option<PathBuf> {
    let versions = fs::read_dir(prefix.join("lib")).ok()?.flatten();
    versions.map(|entry| entry.path().join("site-packages")).find(|folder| folder.is_dir())
}

fn user_config_folder(variables: &Variables, cwd: &Path) -> Option<PathBuf> {
    let named = variables.get("XDG_CONFIG_HOME").filter(|value| !value.is_empty()).map(PathBuf::from);
    named.or_else(|| Some(home(variables)?.join(".config"))).map(|folder| cwd.join(folder))
}

fn system_config_folders(variables: &Variables, cwd: &Path) -> impl Iterator<Item = PathBuf> {
    let named = variables.get("XDG_CONFIG_DIRS").filter(|value| !value.is_empty());
    env::split_paths(named.map_or("/etc/xdg", String::as_str)).map(|folder| cwd.join(folder))
}

/// The machine's folders for [`PIP_CONFIG_NAME`], and the user's, each in rising order of precedence.
pub fn pip_config_folders(variables: &Variables, cwd: &Path) -> [Vec<PathBuf>; 2] {
    let system = system_config_folders(variables, cwd).map(|folder| folder.join("pip"));
    let in_home = |name| Some(cwd.join(home(variables)?).join(name));
    let own = user_config_folder(variables, cwd).map(|folder| folder.join("pip"));
    [
        system.chain(["/etc".into(), "/Library/Application Support/pip".into()]).collect(),
        [in_home(".pip"), own, in_home("Library/Application Support/pip")].into_iter().flatten().collect(),
    ]
}

/// The folders that may hold `uv/uv.toml`, the user's first.
pub fn uv_config_folders(variables: &Variables, cwd: &Path) -> Vec<PathBuf> {
    let system = system_config_folders(variables, cwd).chain(["/etc".into()]);
    user_config_folder(variables, cwd).into_iter().chain(system).collect()
}

/// Writes a command that runs pip with the interpreter beside it.
pub fn write_pip_command(path: &Path) -> io::Result<()> {
    write_program(path, b"#!/bin/sh\nexec \"${0%/*}/python\" -m pip \"$@\"\n")
}

/// Points the command at `path` to the first `python3` on PATH, if it is a script of the interpreter `python`.
pub fn detach_script(path: &Path, python: &Path) -> io::Result<()> {
    let Ok(content) = fs::read(path) else { return Ok(()) };
    let first_line = content.split(|&byte| byte == b'\n').next().unwrap_or_default();
    // For a long or odd path uv starts with a few lines of shell, which to Python are a string.
    let is_python = first_line.ends_with(python.file_name().unwrap_or_default().as_encoded_bytes())
        || content.starts_with(b"#!/bin/sh\n'''exec'");
    if first_line.starts_with(b"#!") && is_python {
        fs::remove_file(path)?;
        write_program(path, &[b"#!/usr/bin/env python3", &content[first_line.len()..]].concat())?;
    }
    Ok(())
}

fn write_program(path: &Path, content: &[u8]) -> io::Result<()> {
    fs::File::options().write(true).create_new(true).mode(0o755).open(path)?.write_all(content)
}
