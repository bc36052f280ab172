//! Resolves requirements to exact versions (pins), and installs those into a layer: a folder of packages that never
//! changes. Both steps are cached. Every function here blocks.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use super::dependents::{Base, Failure, Resolution, Resolver};
use super::requirement::{self, is_direct};
use super::source_build::SourceBuild;
use super::uv::Uv;
use super::uv_config::PLAIN_PINS;
use crate::cache::entry_name;
use crate::log::OrWarn;
use crate::sys;

/// As long as uv itself caches PyPI's answers.
const RESOLUTION_TTL: Duration = Duration::from_secs(600);
const UNUSED_TTL: Duration = Duration::from_secs(30 * 24 * 3600);

/// Resolves and builds layers for one interpreter.
pub struct Layers<'a> {
    pub uv: &'a Uv,
    pub python: &'a Path,
    /// The interpreter's version. It is passed to uv, since a project's settings could name another.
    pub version: &'a str,
    /// Tells interpreters apart that cannot share packages.
    pub platform: &'a str,
    /// Whether to ask the index again, however recent its last answer.
    pub refresh: bool,
}

/// What an install is to resolve.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub requirements: &'a [String],
    /// The folders of skills, whose dependencies are wanted too.
    pub projects: &'a [PathBuf],
    /// The pins to stay with, where the requirements allow.
    pub preferred: &'a [String],
}

impl Resolver for (&Layers<'_>, Wanted<'_>) {
    fn resolve(&self, more: &[String]) -> Result<Vec<String>, String> {
        let (layers, Wanted { requirements, projects, preferred }) = self;
        layers.resolve_all(&[requirements, more].concat(), projects, preferred)
    }

    fn offers(&self, pin: &str) -> bool {
        self.0.resolve_all(&[pin.into()], &[], &[]).is_ok()
    }
}

impl Layers<'_> {
    /// Resolves `wanted`, and builds a layer of what the interpreter lacks, if anything. `installed` has the pins of
    /// earlier installs.
    pub fn install(
        &self,
        wanted: Wanted,
        base: &Base,
        installed: &[String],
    ) -> Result<(Resolution, Option<PathBuf>), Failure> {
        let own = base.pins();
        let build = |pins: &[String]| {
            let missing: Vec<_> = pins.iter().filter(|pin| !own.contains(pin)).cloned().collect();
            (!missing.is_empty()).then(|| self.build(&missing)).transpose()
        };
        let first = self.resolve(wanted, base, installed, &[])?;
        let layer = build(&first.pins)?;
        // The version of a path or a URL is known only once it is built. If it replaces one of the interpreter's
        // packages, resolve again to check that package's dependents.
        let named = base.changed_by(&first.pins);
        let mut built = layer.as_deref().map(releases_in).unwrap_or_default();
        built.retain(|pin| requirement::name(pin).is_some_and(|name| !named.contains_key(&name)));
        if base.changed_by(&built).is_empty() {
            return Ok((first, layer));
        }
        let second = self.resolve(wanted, base, installed, &built)?;
        let layer = if second.pins == first.pins { layer } else { build(&second.pins)? };
        Ok((second, layer))
    }

    /// Leaves out each skill whose dependencies cannot be resolved. That skill then fails at its import, but the kernel
    /// starts.
    fn resolve(
        &self,
        wanted: Wanted,
        base: &Base,
        installed: &[String],
        built: &[String],
    ) -> Result<Resolution, Failure> {
        let projects = wanted.projects;
        let resolve = |projects: &[PathBuf]| base.resolve(&(self, Wanted { projects, ..wanted }), installed, built);
        resolve(projects).or_else(|failure| {
            let is_final = projects.is_empty() || matches!(failure, Failure::Unknown(_));
            let mut resolution = if is_final { Err(failure) } else { resolve(&[]) }?;
            let mut accepted = Vec::new();
            for project in projects {
                accepted.push(project.clone());
                match resolve(&accepted) {
                    Ok(more) => resolution = more,
                    Err(unknown @ Failure::Unknown(_)) => return Err(unknown),
                    Err(_) => {
                        tracing::warn!(?project, "could not resolve the dependencies of a skill");
                        accepted.pop();
                    }
                }
            }
            Ok(resolution)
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
        let cached = self.cache_path("resolutions", &(requirements, contents, preferred));
        let lines = |text: String| text.lines().map(String::from).collect::<Vec<_>>();
        let has_direct = requirements.iter().any(|it| is_direct(it));
        let earlier = fs::read_to_string(&cached).ok().filter(|_| !has_direct);
        if let Some(text) = earlier.clone().filter(|_| !self.refresh && age(&cached) < RESOLUTION_TTL) {
            return Ok(lines(text));
        }

        (self.uv.progress)(format!(
            "Resolving {}...",
            if requirements.is_empty() { "skills".into() } else { requirements.join(", ") }
        ));
        let (wanted, output) = (self.draft(requirements)?, self.draft(preferred)?);
        // uv keeps a project's metadata until its `pyproject.toml` or `setup.py` changes, though those may read other files.
        let mut refresh = self.force_flags("--refresh", self.refresh || has_direct);
        refresh.retain(|_| !self.uv.config.is_offline());
        let flags = ["pip", "compile"].into_iter().chain(PLAIN_PINS).chain(refresh.iter().map(String::as_str));
        let named = [
            // uv prefers the versions that its output file has already.
            option("--output-file", &output),
            "--".into(),
            wanted.as_os_str().into(),
        ];
        let arguments =
            flags.map(OsString::from).chain(self.flags()).chain(named).chain(files.into_iter().map(Into::into));
        if let Err(cause) = self.uv.run(arguments, &self.uv.config.variables) {
            // This request resolved before, so the index is probably unreachable. Use the old result, so that a kernel
            // can resume offline.
            return earlier.map(lines).ok_or(cause).inspect(|_| tracing::warn!("uv failed: using an old resolution"));
        }
        let text = fs::read_to_string(&output).map_err(|error| error.to_string())?;
        output.persist(cached).or_warn("cache a resolution");
        Ok(lines(text))
    }

    /// Returns a layer that holds exactly `pins`, and builds it unless it is cached.
    fn build(&self, pins: &[String]) -> Result<PathBuf, String> {
        let is_reusable = !pins.iter().any(|pin| is_direct(pin));
        let unique = || self.uv.context.scratch.join("layers").join(uuid::Uuid::new_v4().simple().to_string());
        let folder = if is_reusable { self.cache_path("layers", &pins) } else { unique() };
        if folder.exists() {
            sys::touch(&folder).or_warn("mark a layer as used");
            return Ok(folder);
        }
        (self.uv.progress)(format!("Installing {}...", pins.join(", ")));
        let wanted = self.draft(pins)?;
        sys::build_folder(&folder, |draft| {
            // Without `--reinstall`, uv would take the wheel that it built from a folder before the last edit.
            let reinstall = self.force_flags("--reinstall", !is_reusable);
            let flags = ["pip", "install", "--no-deps"].into_iter().chain(reinstall.iter().map(String::as_str));
            let named = [option("--target", draft), option("--requirement", &wanted)];
            let mut variables = self.uv.config.variables.clone();
            let _build = SourceBuild::prepare(pins, &self.uv.context, &mut variables).map_err(|it| it.to_string())?;
            self.uv.run(flags.map(OsString::from).chain(self.flags()).chain(named), &variables)?;
            if pins.iter().any(|pin| requirement::is_editable(pin)) {
                fs::write(draft.join("sitecustomize.py"), include_str!("editable.py")).map_err(|it| it.to_string())?;
            }
            detach_scripts(&draft.join("bin"), self.python).map_err(|error| error.to_string())
        })?;
        self.remove_unused();
        Ok(folder)
    }

    /// Applies `flag` (`--refresh` or `--reinstall`) to all packages, or else only to the wheels in local folders. uv
    /// caches those by version, and would miss that one was rebuilt.
    fn force_flags(&self, flag: &str, is_for_all: bool) -> Vec<String> {
        if is_for_all {
            return vec![flag.into()];
        }
        let files = self.uv.config.local_files(&self.uv.context.cwd);
        let names = files.iter().filter_map(|file| requirement::name(file.to_str()?));
        names.map(|name| format!("{flag}-package={name}")).collect()
    }

    fn flags(&self) -> impl Iterator<Item = OsString> {
        let python = [option("--python", self.python), option("--python-version", self.version.as_ref())];
        self.uv.flags().map(OsString::from).chain(python)
    }

    /// The cache entry for `key`, on this platform and with these index settings.
    fn cache_path(&self, kind: &str, key: &impl serde::Serialize) -> PathBuf {
        let settings = self.uv.config.fingerprint(&self.uv.context.cwd);
        let all = serde_json::to_vec(&(self.platform, self.version, settings, key)).expect("a key is plain data");
        self.uv.context.package_cache().join(kind).join(entry_name(&all))
    }

    fn draft(&self, lines: &[String]) -> Result<tempfile::TempPath, String> {
        let write = || -> io::Result<_> {
            let folder = self.uv.context.package_cache().join("resolutions");
            sys::create_private_folder(&folder)?;
            let file = tempfile::Builder::new().suffix(".txt").tempfile_in(folder)?.into_temp_path();
            fs::write(&file, lines.join("\n")).map(|()| file)
        };
        write().map_err(|error| format!("cannot write to `{}`: {error}", self.uv.context.cache.display()))
    }

    fn remove_unused(&self) {
        let folders = ["layers", "resolutions"].map(|kind| fs::read_dir(self.uv.context.package_cache().join(kind)));
        for path in folders.into_iter().flatten().flatten().flatten().map(|entry| entry.path()) {
            if age(&path) > UNUSED_TTL {
                // Rename it first, so that no other process finds it half deleted.
                let renamed = path.with_extension("old");
                fs::rename(path, &renamed)
                    .and_then(|()| fs::remove_file(&renamed).or_else(|_| fs::remove_dir_all(renamed)))
                    .or_warn("remove an unused entry of the cache");
            }
        }
    }
}

/// The distributions in `layer`, as `name==version`.
fn releases_in(layer: &Path) -> Vec<String> {
    let names =
        fs::read_dir(layer).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok());
    names.filter_map(|name| Some(name.strip_suffix(".dist-info")?.replacen('-', "==", 1))).collect()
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

/// Points a layer's scripts at the first Python on PATH, since the layer outlives the virtual environment that it
/// was built with.
fn detach_scripts(folder: &Path, python: &Path) -> io::Result<()> {
    let paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.iter().try_for_each(|path| sys::detach_script(path, python))
}
