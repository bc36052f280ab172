//! Finds a project's own virtual environment, without running any of it.
//!
//! A cloned repository or a sandboxed cell can plant one. So a start that nobody waits for passes it up, and for a
//! sandbox neither uv nor a probe of a shim is given its interpreter.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::versions::{self, OLDEST_PYTHON};
use crate::sys::{self, User};

const NAMES: [&str; 2] = [".venv", "venv"];
const REPOSITORY_MARKS: [&str; 3] = [".git", ".hg", ".jj"];
const PROJECT_MARKS: [&str; 3] = ["pyproject.toml", "setup.py", "setup.cfg"];
const MAX_READ_BYTES: u64 = 1 << 20;

/// The nearest usable environment at or above `cwd`, within its project.
pub fn find(cwd: &Path, home: Option<&Path>) -> Option<PathBuf> {
    let folders = folders_to_root(cwd, home);
    folders.iter().flat_map(|folder| NAMES.map(|name| folder.join(name))).find(|prefix| is_usable(prefix))
}

/// `cwd` and those above it, up to the root of its repository, or else of its uv workspace or project. The home folder
/// and folders such as `/tmp` hold many projects, so they end the search before it gets there.
fn folders_to_root<'a>(cwd: &'a Path, home: Option<&Path>) -> Vec<&'a Path> {
    let is_private = |folder: &&Path| Some(*folder) != home && folder.parent().is_some() && !sys::is_shared(folder);
    let mut folders: Vec<_> = [cwd].into_iter().chain(cwd.ancestors().take_while(is_private).skip(1)).collect();
    let has_any = |folder: &Path, marks: &[&str]| marks.iter().any(|mark| folder.join(mark).exists());
    let is_workspace =
        |folder: &Path| read(&folder.join("pyproject.toml")).is_some_and(|text| text.contains("[tool.uv.workspace]"));
    let root = (folders.iter().position(|folder| has_any(folder, &REPOSITORY_MARKS)))
        .or_else(|| folders.iter().position(|folder| is_workspace(folder)))
        .or_else(|| folders.iter().position(|folder| has_any(folder, &PROJECT_MARKS)));
    folders.truncate(root.map_or(usize::MAX, |root| root + 1));
    folders
}

/// Whether `prefix` is an environment of this user's, with an interpreter that a kernel can run on.
pub fn is_usable(prefix: &Path) -> bool {
    is_usable_by(User::current(), prefix)
}

fn is_usable_by(user: User, prefix: &Path) -> bool {
    let python = sys::python_in(prefix);
    let mark = ["pyvenv.cfg", "conda-meta"].map(|name| prefix.join(name)).into_iter().find(|mark| mark.exists());
    let Some(mark) = mark.filter(|_| python.is_file()) else { return false };
    // `prefix` may be a link, and `.` is then where it leads. The interpreter's link may lead to the system's Python.
    let parts = [prefix, &prefix.join("."), &mark, python.parent().unwrap_or(prefix), &python];
    parts.into_iter().all(|part| user.owns(part)) && version(&mark).is_none_or(|version| version >= OLDEST_PYTHON)
}

/// The major and minor version in a `pyvenv.cfg`.
fn version(settings: &Path) -> Option<(u32, u32)> {
    let text = read(settings)?;
    let mut pairs = text.lines().filter_map(|line| line.split_once('='));
    versions::parse(pairs.find(|(key, _)| matches!(key.trim(), "version" | "version_info"))?.1.trim())
}

/// Reads only a regular file, since opening a named pipe would block.
pub(super) fn read(path: &Path) -> Option<String> {
    let mut text = String::new();
    path.is_file().then(|| fs::File::open(path).ok())??.take(MAX_READ_BYTES).read_to_string(&mut text).ok()?;
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_environment_of_another_user_is_passed_over() {
        let prefix = tempfile::tempdir().unwrap();
        let python = sys::python_in(prefix.path());
        fs::create_dir(python.parent().unwrap()).unwrap();
        for file in [prefix.path().join("pyvenv.cfg"), python] {
            fs::write(file, "").unwrap();
        }
        assert!(is_usable_by(User::current(), prefix.path()));
        assert!(!is_usable_by(User::other(), prefix.path()));
    }
}
