//! What a sandbox sees of the file system, as bubblewrap's arguments.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::links::links_in;

/// The sandbox gets its own of these, even if all of `/` is shown.
const OWN: [(&str, &str); 4] = [("--dev", "/dev"), ("--tmpfs", "/dev/shm"), ("--proc", "/proc"), ("--tmpfs", "/tmp")];

/// What cells may do at a path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Read,
    Write,
    Hidden,
}

/// The mounts of a sandbox. Every folder is mounted at its real path, and other names for it become links. A rule
/// applies to everything below its path that has no rule of its own.
#[derive(Clone, Default)]
pub struct Mounts {
    rules: BTreeMap<PathBuf, Access>,
    /// The target of each link.
    links: BTreeMap<PathBuf, PathBuf>,
    /// A folder that is shown in place of another, and that other.
    substitute: Option<(PathBuf, PathBuf)>,
    /// The size of each folder that is in memory.
    pub tmp_bytes: Option<u64>,
}

impl Mounts {
    fn access(&self, real: &Path) -> Option<Access> {
        let is_own = OWN.iter().any(|(_, own)| real.starts_with(own));
        real.ancestors().filter(|above| !is_own || above.parent().is_some()).find_map(|it| self.rules.get(it).copied())
    }

    fn is_writable(&self, real: &Path) -> bool {
        self.access(real) == Some(Access::Write)
    }

    /// A link on the way to `path` that cells can point elsewhere.
    pub fn writable_link(&self, path: &Path) -> Option<PathBuf> {
        links_in(path).into_iter().find(|link| link.parent().is_some_and(|folder| self.is_writable(folder)))
    }

    /// Whether cells can change what `path` is or leads to.
    pub fn cells_can_write(&self, path: &Path) -> bool {
        let is_writable = |step: &Path| step.canonicalize().is_ok_and(|real| self.is_writable(&real));
        path.is_relative() || path.ancestors().any(is_writable) || self.writable_link(path).is_some()
    }

    /// Shows `copy` at `original`. The rules for the original still say what other cells can write to, but are not mounted.
    pub fn substitute(&mut self, copy: &Path, original: &Path) {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        self.rules.insert(real(copy), Access::Write);
        self.substitute = Some((real(copy), real(original)));
    }

    /// Where cells see a real path, if they do.
    fn place_of(&self, real: &Path) -> Option<PathBuf> {
        let Some((copy, original)) = &self.substitute else { return Some(real.into()) };
        match real.strip_prefix(copy) {
            Ok(rest) => Some(original.iter().chain(rest).collect()),
            Err(_) => (!real.starts_with(original)).then(|| real.into()),
        }
    }

    /// Adds a rule, unless `path` does not exist. `Read` never takes write access away, and `Hidden` is dropped for a
    /// path that is not visible anyway.
    pub fn add(&mut self, path: &Path, access: Access) {
        let Ok(real) = path.canonicalize() else { return };
        // What is hidden in the original is hidden in its copy, unless a cell has put a link there.
        if let Some((copy, original)) = self.substitute.as_ref().filter(|_| access == Access::Hidden)
            && let Ok(twin) = real.strip_prefix(original).map(|rest| copy.join(rest))
            && twin.canonicalize().is_ok_and(|real| real == twin && real != *copy)
        {
            self.rules.insert(twin, access);
        }
        let is_needed = match (access, self.access(&real)) {
            (Access::Hidden, None) | (Access::Read, Some(Access::Write)) => false,
            (Access::Read, Some(Access::Hidden)) => !self.rules.contains_key(&real),
            (wanted, present) => Some(wanted) != present,
        };
        if access != Access::Hidden {
            let with_target = |link: PathBuf| link.canonicalize().ok().map(|target| (link, target));
            self.links.extend(links_in(path).into_iter().filter_map(with_target));
        }
        if is_needed {
            self.rules.insert(real, access);
        }
    }

    /// The rules, plus a mount for each writable folder above a hidden or read-only path. A mount point cannot be
    /// renamed; otherwise a cell could move such a path away, and put its own in its place.
    fn pinned_rules(&self) -> BTreeMap<&Path, Access> {
        let mut rules: BTreeMap<_, _> = self.rules.iter().map(|(path, access)| (path.as_path(), *access)).collect();
        for (path, _) in self.rules.iter().filter(|(_, access)| **access != Access::Write) {
            let writable = path.ancestors().skip(1).take_while(|above| self.is_writable(above));
            rules.extend(writable.map(|above| (above, Access::Write)));
        }
        rules
    }

    /// bubblewrap's arguments. A folder must be mounted before those inside it, which is how paths sort.
    pub fn arguments(&self) -> Vec<OsString> {
        let placed = |(real, access)| Some((self.place_of(real)?, (real, access)));
        let mut rules: BTreeMap<_, _> = self.pinned_rules().into_iter().filter_map(placed).collect();
        let (root, root_rule) = (PathBuf::from("/"), rules.remove_entry(Path::new("/")));
        let made_up_root = root_rule.is_none().then_some(root);
        let mut words: Vec<OsString> = root_rule.into_iter().flat_map(mount).collect();
        for (flag, path) in OWN {
            let size = self.tmp_bytes.filter(|_| flag == "--tmpfs");
            words.extend(size.into_iter().flat_map(|bytes| ["--size".into(), bytes.to_string().into()]));
            words.extend([flag.into(), path.into()]);
        }
        words.extend(rules.clone().into_iter().flat_map(mount));
        for (link, target) in &self.links {
            // In a folder that is shown, the link is there already.
            if matches!(link.parent().and_then(|folder| self.access(folder)), None | Some(Access::Hidden)) {
                words.extend(["--symlink".into(), target.into(), link.into()]);
            }
        }
        // Make these read-only last, since bubblewrap has to create mount points and links in them.
        rules.retain(|_, (real, access)| *access == Access::Hidden && real.is_dir());
        // `/dev` is in memory too, and cannot be given a size.
        let own_dev = self.tmp_bytes.map(|_| PathBuf::from("/dev"));
        let made_up = rules.into_keys().chain(own_dev).chain(made_up_root);
        words.extend(made_up.flat_map(|path| ["--remount-ro".into(), path.into()]));
        words
    }
}

fn mount((place, (real, access)): (PathBuf, (&Path, Access))) -> Vec<OsString> {
    match access {
        Access::Read => vec!["--ro-bind".into(), real.into(), place.into()],
        Access::Write => vec!["--bind".into(), real.into(), place.into()],
        Access::Hidden if real.is_dir() => vec!["--tmpfs".into(), place.into()],
        Access::Hidden => vec!["--ro-bind".into(), "/dev/null".into(), place.into()],
    }
}
