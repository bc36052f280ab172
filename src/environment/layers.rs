//! Resolves requirements to exact versions, and installs those into a layer. Both are cached. All of it blocks.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use super::cache::entry_name;
use super::requirement::is_direct;
use super::uv::Uv;
use crate::sys;

/// As long as uv trusts PyPI's answers.
const RESOLUTION_LIFE: Duration = Duration::from_secs(600);
const UNUSED_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);

/// The cache, as one interpreter sees it.
pub struct Layers<'a> {
    pub uv: &'a Uv,
    pub python: &'a Path,
    /// Tells interpreters apart that cannot share packages.
    pub platform: &'a str,
    /// Whether to ask the index again, however recent its last answer.
    pub refresh: bool,
}

impl Layers<'_> {
    /// One pin for each distribution. `projects` are the folders of skills, whose dependencies are wanted too.
    ///
    /// A skill whose dependencies cannot be had is left to fail at its import, so that the kernel still starts.
    pub fn resolve(
        &self,
        requirements: &[String],
        projects: &[PathBuf],
        preferred: &[String],
    ) -> Result<Vec<String>, String> {
        let resolve = |projects: &[PathBuf]| self.resolve_all(requirements, projects, preferred);
        resolve(projects).or_else(|cause| {
            let mut pins = if projects.is_empty() { Err(cause) } else { resolve(&[]) }?;
            let mut accepted = Vec::new();
            for project in projects {
                accepted.push(project.clone());
                match resolve(&accepted) {
                    Ok(more) => pins = more,
                    Err(_) => _ = accepted.pop(),
                }
            }
            Ok(pins)
        })
    }

    fn resolve_all(
        &self,
        requirements: &[String],
        projects: &[PathBuf],
        preferred: &[String],
    ) -> Result<Vec<String>, String> {
        if requirements.is_empty() && projects.is_empty() {
            return Ok(Vec::new());
        }
        let files: Vec<_> = projects.iter().map(|project| project.join("pyproject.toml")).collect();
        let contents: Vec<_> = files.iter().map(|file| fs::read_to_string(file).unwrap_or_default()).collect();
        let cached = self.place("resolutions", &(requirements, contents, preferred));
        let lines = |text: String| text.lines().map(String::from).collect::<Vec<_>>();
        let earlier = fs::read_to_string(&cached).ok().filter(|_| !requirements.iter().any(|it| is_direct(it)));
        if let Some(text) = earlier.clone().filter(|_| !self.refresh && age(&cached) < RESOLUTION_LIFE) {
            return Ok(lines(text));
        }

        (self.uv.progress)(format!(
            "Resolving {}...",
            if requirements.is_empty() { "skills".into() } else { requirements.join(", ") }
        ));
        let (wanted, output) = (self.draft(requirements)?, self.draft(preferred)?);
        // uv prefers the versions that its output file has already.
        let flags = ["pip", "compile", "--no-header", "--no-annotate"].into_iter().chain(self.uv.index_flags());
        let flags = flags.chain(self.refresh.then_some("--refresh"));
        let named = [
            option("--python", self.python),
            option("--output-file", output.path()),
            "--".into(),
            wanted.path().into(),
        ];
        let arguments = flags.map(OsString::from).chain(named).chain(files.into_iter().map(Into::into));
        if let Err(cause) = self.uv.run(arguments, &self.uv.variables()) {
            // The same request was met before, so the index is out of reach. A kernel must still be able to resume.
            return earlier.map(lines).ok_or(cause);
        }
        let text = fs::read_to_string(output.path()).map_err(|error| error.to_string())?;
        let _ = output.persist(cached);
        Ok(lines(text))
    }

    /// The folder that holds exactly `pins`.
    pub fn build(&self, pins: &[String]) -> Result<PathBuf, String> {
        let is_reusable = !pins.iter().any(|pin| is_direct(pin));
        let unique = || self.uv.setting.scratch.join(format!("layers/{}", uuid::Uuid::new_v4().simple()));
        let folder = if is_reusable { self.place("layers", &pins) } else { unique() };
        if let Ok(existing) = fs::File::open(&folder) {
            let _ = existing.set_modified(SystemTime::now());
            return Ok(folder);
        }
        (self.uv.progress)(format!("Installing {}...", pins.join(", ")));
        let wanted = self.draft(pins)?;
        sys::build_folder(&folder, |draft| {
            let flags = ["pip", "install", "--no-deps"].into_iter().chain(self.uv.index_flags());
            let named =
                [option("--python", self.python), option("--target", draft), option("--requirements", wanted.path())];
            self.uv.run(flags.map(OsString::from).chain(named), &self.uv.variables())?;
            detach_scripts(&draft.join("bin"), self.python).map_err(|error| error.to_string())
        })?;
        self.remove_unused();
        Ok(folder)
    }

    /// Where the cache keeps what follows from `key`, for this platform and these settings of the index.
    fn place(&self, kind: &str, key: &impl serde::Serialize) -> PathBuf {
        let all = serde_json::to_vec(&(self.platform, self.uv.index_settings(), key)).expect("a key is plain data");
        self.uv.setting.package_cache().join(kind).join(entry_name(&all))
    }

    fn draft(&self, lines: &[String]) -> Result<tempfile::NamedTempFile, String> {
        let write = || -> io::Result<_> {
            let folder = self.uv.setting.package_cache().join("resolutions");
            sys::create_private_folder(&folder)?;
            let file = tempfile::Builder::new().suffix(".txt").tempfile_in(folder)?;
            fs::write(&file, lines.join("\n")).map(|()| file)
        };
        write().map_err(|error| format!("cannot write to `{}`: {error}", self.uv.setting.cache.display()))
    }

    fn remove_unused(&self) {
        let folders = ["layers", "resolutions"].map(|kind| fs::read_dir(self.uv.setting.package_cache().join(kind)));
        for path in folders.into_iter().flatten().flatten().flatten().map(|entry| entry.path()) {
            if age(&path) > UNUSED_LIFE {
                // Out of its place first, so that nobody finds half of it.
                let doomed = path.with_extension("old");
                let _ = fs::rename(path, &doomed)
                    .and_then(|()| fs::remove_file(&doomed).or_else(|_| fs::remove_dir_all(doomed)));
            }
        }
    }
}

fn option(name: &str, path: &Path) -> OsString {
    [name.as_ref(), path.as_os_str()].join("=".as_ref())
}

fn age(path: &Path) -> Duration {
    path.metadata()
        .and_then(|metadata| metadata.modified())
        .ok()
        .and_then(|time| time.elapsed().ok())
        .unwrap_or_default()
}

/// A layer outlives the interpreter that it was built with, so its scripts must run with whichever leads PATH.
fn detach_scripts(folder: &Path, python: &Path) -> io::Result<()> {
    let name = python.file_name().unwrap_or_default().as_encoded_bytes();
    for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let Ok(content) = fs::read(&path) else { continue };
        let first_line = content.split(|&byte| byte == b'\n').next().unwrap_or_default();
        // For a long or odd path uv starts with a few lines of shell, which to Python are a string.
        let is_python = first_line.ends_with(name) || content.starts_with(b"#!/bin/sh\n'''exec'");
        if first_line.starts_with(b"#!") && is_python {
            fs::remove_file(&path)?;
            sys::write_program(&path, &[b"#!/usr/bin/env python3", &content[first_line.len()..]].concat())?;
        }
    }
    Ok(())
}
