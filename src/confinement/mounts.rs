//! What a sandbox sees of the file system, as bubblewrap's arguments.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Read,
    Write,
    Hidden,
}

/// Every folder appears at its real path, and other names for it are links. A rule holds for all below its path that
/// has none of its own.
#[derive(Clone, Default)]
pub struct Mounts {
    rules: BTreeMap<PathBuf, Access>,
    /// Where each leads.
    links: BTreeMap<PathBuf, PathBuf>,
}

impl Mounts {
    pub fn access(&self, real: &Path) -> Option<Access> {
        real.ancestors().find_map(|above| self.rules.get(above).copied())
    }

    /// Whether cells can change what `path` is or leads to.
    pub fn is_cells(&self, path: &Path) -> bool {
        let is_writable = |step: &Path| step.canonicalize().is_ok_and(|real| self.access(&real) == Some(Access::Write));
        path.is_relative() || path.ancestors().any(is_writable)
    }

    /// What does not exist is passed over. Reading never takes away writing, and only what is seen needs hiding.
    pub fn add(&mut self, path: &Path, access: Access) {
        let Ok(real) = path.canonicalize() else { return };
        let is_needed = match (access, self.access(&real)) {
            (Access::Hidden, None) | (Access::Read, Some(Access::Write)) => false,
            (wanted, present) => Some(wanted) != present,
        };
        if access != Access::Hidden {
            self.note_links(path);
        }
        if is_needed {
            self.rules.insert(real, access);
        }
    }

    fn note_links(&mut self, path: &Path) {
        let mut reached = PathBuf::new();
        for component in path.components() {
            let next = reached.join(component);
            let Ok(real) = next.canonicalize() else { return };
            if matches!(component, Component::Normal(_)) && real != next {
                self.links.insert(next, real.clone());
            }
            reached = real;
        }
    }

    /// Outer paths come first, as they sort.
    pub fn arguments(&self) -> Vec<OsString> {
        let mut rules = self.rules.clone();
        // A mount point cannot be renamed. Otherwise a cell could move a hidden folder away, and put its own in place.
        for (path, _) in self.rules.iter().filter(|(_, access)| **access != Access::Write) {
            for above in path.ancestors().skip(1).take_while(|above| self.access(above) == Some(Access::Write)) {
                rules.insert(above.into(), Access::Write);
            }
        }
        let (mut words, mut sealed) = (Vec::<OsString>::new(), Vec::<OsString>::new());
        let own = [("/dev", "--dev"), ("/proc", "--proc"), ("/tmp", "--tmpfs")];
        // These are the sandbox's own, even if all of `/` is shown.
        let root = rules.remove_entry(Path::new("/"));
        let own = own.into_iter().map(|(path, flag)| vec![flag.into(), path.into()]);
        let mut mount = |(path, access): &(PathBuf, Access)| -> Vec<OsString> {
            match access {
                Access::Read => vec!["--ro-bind".into(), path.into(), path.into()],
                Access::Write => vec!["--bind".into(), path.into(), path.into()],
                Access::Hidden if path.is_dir() => {
                    sealed.extend(["--remount-ro".into(), path.into()]);
                    vec!["--tmpfs".into(), path.into()]
                }
                Access::Hidden => vec!["--ro-bind".into(), "/dev/null".into(), path.into()],
            }
        };
        words.extend(root.iter().flat_map(&mut mount).chain(own.flatten()));
        words.extend(rules.into_iter().flat_map(|rule| mount(&rule)));
        for (link, target) in &self.links {
            // In a folder that is shown, the link is there already.
            if link.parent().and_then(|folder| self.access(folder)).is_none() {
                words.extend(["--symlink".into(), target.into(), link.into()]);
            }
        }
        sealed.extend(root.is_none().then(|| ["--remount-ro".into(), "/".into()]).into_iter().flatten());
        [words, sealed].concat()
    }
}
