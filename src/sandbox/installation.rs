//! The folders that an interpreter needs, found without running it.
//!
//! Cells can rewrite a virtual environment in the working directory, and point it anywhere. So a folder that it points
//! at is mounted only if it looks like a Python installation, and then only its standard subfolders are.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::links::MAX_LINKS;
use crate::sys::prefix_of;

/// The parts of an installation that Python or its libraries read. Conda keeps certificates and compilers there too.
const PARTS: [&str; 9] = ["bin", "lib", "lib64", "include", "share", "ssl", "etc", "conda-meta", "pyvenv.cfg"];
/// The parts to show when the prefix also holds the user's own files, as `~/.local` and the home folder do.
const BARE_PARTS: [&str; 2] = ["bin", "lib"];

/// The paths to mount, spelled as the interpreter will ask for them.
pub fn folders_of(python: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    let mut programs = links_from(python);
    let venv_base = prefix_of(python).and_then(|prefix| fs::read_to_string(regular(prefix.join("pyvenv.cfg"))?).ok());
    let bases = venv_base.iter().flat_map(|text| text.lines()).filter_map(|line| line.split_once('='));
    programs.extend(bases.filter(|(key, _)| key.trim() == "home").map(|(_, bin)| Path::new(bin.trim()).join("python")));

    let prefixes: BTreeSet<_> = programs.iter().filter_map(|program| prefix_of(program)).collect();
    let mut folders = Vec::new();
    for prefix in prefixes.into_iter().filter(|prefix| is_python_prefix(prefix)) {
        let Ok(real) = prefix.canonicalize() else { continue };
        let is_shared = home.is_some_and(|home| home.starts_with(&real) || real == home.join(".local"));
        let parts = if is_shared { &BARE_PARTS[..] } else { &PARTS };
        // A part that is a link could lead anywhere.
        let stays_inside = |part: &PathBuf| part.canonicalize().is_ok_and(|target| target.starts_with(&real));
        folders.extend(parts.iter().map(|part| prefix.join(part)).filter(stays_inside));
    }
    // The packages of `pip install --user`.
    let user_sites = home.and_then(|home| fs::read_dir(home.join(".local/lib")).ok()).into_iter().flatten().flatten();
    folders.extend(user_sites.map(|entry| entry.path()).filter(|path| is_named_python(path)));
    folders
}

/// Whether `program` starts with `#!`, as a version manager's shim does.
pub fn is_script(program: &Path) -> bool {
    let mut start = [0; 2];
    let file = regular(program.into()).and_then(|path| fs::File::open(path).ok());
    file.is_some_and(|mut file| std::io::Read::read_exact(&mut file, &mut start).is_ok()) && &start == b"#!"
}

/// Returns `path` only if it is a regular file. A cell could put a named pipe there, and opening that would block.
fn regular(path: PathBuf) -> Option<PathBuf> {
    path.metadata().is_ok_and(|metadata| metadata.is_file()).then_some(path)
}

/// `program`, and each path in its chain of links.
fn links_from(program: &Path) -> Vec<PathBuf> {
    let next = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let links = std::iter::successors(Some(program.to_owned()), next).take(MAX_LINKS);
    links.chain(program.canonicalize()).collect()
}

/// Whether the file name starts with `python`, as those of interpreters and their library folders do.
pub fn is_named_python(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"))
}

fn is_python_prefix(prefix: &Path) -> bool {
    let libraries = ["lib", "lib64"].iter().filter_map(|lib| fs::read_dir(prefix.join(lib)).ok()).flatten().flatten();
    let mut libraries = libraries.map(|entry| entry.path()).filter(|path| is_named_python(path));
    prefix.join("pyvenv.cfg").is_file() || libraries.any(|library| library.join("os.py").is_file())
}
