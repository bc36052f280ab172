//! Reads the user's uv and pip settings, and adapts them to our runs of uv. Reading blocks.
//!
//! Settings that choose the index or restrict versions are kept. Those that say where uv writes, in what form, or for
//! which platform were meant for the user's own commands, and are dropped or overruled.

use std::collections::BTreeSet;
use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::context::InstallContext;
use super::pip_config;
use crate::sys;
use crate::types::Variables;

/// Prefixes of the variables that are dropped.
const IGNORED_PREFIXES: [&str; 2] = ["UV_VENV_", "UV_WORKING_DIR"];

/// These overrule a `[pip]` table, so that a resolution is one plain pin for each distribution that is needed here.
pub const PLAIN_PINS: [&str; 13] = [
    "--no-header",
    "--no-annotate",
    "--no-generate-hashes",
    "--no-emit-index-url",
    "--no-emit-find-links",
    "--no-emit-build-options",
    "--no-emit-marker-expression",
    "--no-emit-index-annotation",
    "--no-universal",
    "--no-upgrade",
    "--strip-extras",
    "--strip-markers",
    "--deps",
];

/// The settings for one install. They are read anew each time.
pub struct UvConfig {
    pub variables: Variables,
    /// The uv settings in each configuration file that exists.
    tables: Vec<(PathBuf, Table)>,
}

/// Where uv may look for settings.
pub fn files(context: &InstallContext) -> Vec<PathBuf> {
    if let Some(named) = context.path_in("UV_CONFIG_FILE") {
        return vec![named];
    }
    if is_on(&context.variables, "UV_NO_CONFIG") {
        return Vec::new();
    }
    let project = context.path_in("UV_PROJECT").unwrap_or_else(|| context.cwd.clone());
    let folders = sys::uv_config_folders(&context.variables, &context.cwd).into_iter();
    (project.ancestors().flat_map(|folder| ["uv.toml", "pyproject.toml"].map(|name| folder.join(name))))
        .chain(folders.map(|folder| folder.join("uv/uv.toml")))
        .collect()
}

impl UvConfig {
    /// `prefix` is the installation whose own `pip.conf` is read too.
    pub fn read(context: &InstallContext, prefix: Option<&Path>) -> Self {
        let tables = files(context).into_iter().filter_map(|file| read_table(&file).map(|it| (file, it))).collect();
        let mut config = Self { variables: Variables::new(), tables };
        let mut variables = pip_config::read(&pip_config::files(context, prefix));
        // We pass pip's index as a variable, which would override an index in uv's own files.
        if config.names_default_index() {
            variables.remove("PIP_INDEX_URL");
        }
        let counts = |(name, value): &(String, String)| {
            let is_blank = value.is_empty() && (name.starts_with("UV_") || name.starts_with("PIP_"));
            !is_blank && !IGNORED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        };
        variables.extend(context.variables.clone().into_iter().filter(counts));
        pip_config::translate(&mut variables, &context.cwd);
        config.variables = variables;
        config
    }

    /// Each value that a file gives to `key`, with that file.
    fn values(&self, key: &str) -> impl Iterator<Item = (&Path, &Value)> {
        self.tables.iter().flat_map(move |(file, table)| {
            let values = table.get(key).into_iter().chain(table.get("pip").and_then(|pip| pip.get(key)));
            let items = values.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
            items.map(|item| (file.as_path(), item))
        })
    }

    fn names_default_index(&self) -> bool {
        self.values("index-url").next().is_some()
            || self.values("index").any(|(_, index)| index.get("default").and_then(Value::as_bool) == Some(true))
    }

    /// Whether uv may not use the network. It then refuses `--refresh`.
    pub fn is_offline(&self) -> bool {
        is_on(&self.variables, "UV_OFFLINE")
    }

    /// The flags for both `pip compile` and `pip install`: settings that have no variable, or that overrule a file.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = vec!["--no-all-extras".into()];
        flags.extend(is_on(&self.variables, "PIP_NO_INDEX").then(|| "--no-index".into()));
        let in_files = self.values("link-mode").filter_map(|(_, mode)| mode.as_str());
        // A layer of links would break when the user cleans uv's cache.
        if in_files.chain(self.variables.get("UV_LINK_MODE").map(String::as_str)).any(|mode| mode == "symlink") {
            flags.push("--link-mode=copy".into());
        }
        // uv has no value for "this machine", so name the platform only when a file has named another.
        if self.values("python-platform").next().is_some() {
            flags.push(format!("--python-platform={}", this_platform()));
        }
        flags
    }

    /// All settings that can affect the result of an install, for use in a cache key.
    pub fn fingerprint(&self, cwd: &Path) -> Vec<String> {
        let stamp = |file: PathBuf| {
            let metadata = file.metadata().ok().filter(fs::Metadata::is_file);
            format!("{:?}", (file, metadata.map(|it| (it.len(), it.modified().ok()))))
        };
        (self.own_variables().map(|(name, value)| format!("{name}={value}")))
            .chain(self.tables.iter().map(|entry| format!("{entry:?}")))
            .chain(self.local_files(cwd).into_iter().map(stamp))
            .collect()
    }

    fn own_variables(&self) -> impl Iterator<Item = (&String, &String)> {
        self.variables.iter().filter(|(name, _)| name.starts_with("UV_") || name.starts_with("PIP_"))
    }

    /// The real path of each file or folder that the settings name, and of the distributions in those folders.
    pub fn local_files(&self, cwd: &Path) -> BTreeSet<PathBuf> {
        let in_variables =
            (self.own_variables().flat_map(|(_, value)| value.split([' ', ',']).chain([value.as_str()])))
                .filter(|word| !word.is_empty())
                .map(|word| cwd.join(word.trim_start_matches("file://")));
        let in_files = self.values("find-links").filter_map(|(file, link)| Some(file.with_file_name(link.as_str()?)));
        let is_distribution =
            |file: &PathBuf| file.extension().is_some_and(|it| it == "whl" || it == "gz" || it == "zip");
        let with_content = |path: PathBuf| {
            let entries = fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path());
            entries.filter(is_distribution).chain([path])
        };
        in_variables.chain(in_files).filter_map(|path| path.canonicalize().ok()).flat_map(with_content).collect()
    }
}

/// This machine, as a value of `--python-platform`.
fn this_platform() -> String {
    let system = match OS {
        "macos" => "apple-darwin",
        "windows" => "pc-windows-msvc",
        _ if cfg!(target_env = "musl") => "unknown-linux-musl",
        _ => "unknown-linux-gnu",
    };
    format!("{ARCH}-{system}")
}

fn is_on(variables: &Variables, name: &str) -> bool {
    variables.get(name).is_some_and(|value| ["1", "true", "t", "yes", "y", "on"].contains(&&*value.to_lowercase()))
}

/// Skips a file that cannot be parsed: uv reads it too, and reports the error.
fn read_table(file: &Path) -> Option<Table> {
    let table: Table = fs::read_to_string(file).ok()?.parse().ok()?;
    if file.ends_with("pyproject.toml") { table.get("tool")?.get("uv")?.as_table().cloned() } else { Some(table) }
}
