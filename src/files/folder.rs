//! Opens what lies under a kernel's working directory, and nothing else.
//!
//! Cells can plant links there, and swap them in at any moment. So a caller's path is first resolved to one that has no
//! link in it, which is checked, and is then opened name by name from the folder's own handle, following none.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Weak};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions};
use parking_lot::Mutex;

use super::tree::{Kind, Stat, Tree, split};
use super::walk::Scope;
use crate::sys;

/// Begins the name under which a file is written, until it is whole.
pub const DRAFT_PREFIX: &str = ".ipython-provisioner-draft-";

/// Several provisioners may work in one folder, and none is to take another's upload for the work of its own cell.
static FOLDERS: Mutex<Vec<Weak<Folder>>> = Mutex::new(Vec::new());

pub struct Folder {
    /// Where it is on the disk.
    pub path: PathBuf,
    /// Where cells see it.
    cwd: PathBuf,
    hidden: Vec<PathBuf>,
    /// While a cell is being watched, the files that the host has written meanwhile.
    pub(super) uploads: Mutex<Option<HashMap<String, Stat>>>,
}

/// A folder that is open. The paths that it takes have `/` between their parts, and no link on the way.
pub struct Root {
    dir: Dir,
    pub hidden: Vec<String>,
}

/// A file that takes the place of another only once it is whole.
pub struct Draft {
    dir: Dir,
    name: String,
    pub file: File,
}

/// A file that the host is writing. Dropping it leaves the folder's files as they were.
pub struct Upload {
    folder: Arc<Folder>,
    path: String,
    draft: Draft,
}

/// This has no code of the system's, and neither has the error with which cap-std refuses a way out of a folder.
fn refusal(cause: &'static str) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, cause)
}

fn to_text(path: &Path) -> Option<String> {
    let names = path.components().filter(|part| *part != Component::CurDir).map(|part| match part {
        Component::Normal(name) => name.to_str(),
        _ => None,
    });
    names.collect::<Option<Vec<_>>>().map(|names| names.join("/"))
}

impl Folder {
    /// What is `hidden` is named as cells would name it.
    pub fn new(path: PathBuf, cwd: PathBuf, hidden: Vec<PathBuf>) -> Arc<Self> {
        let (folder, mut all) = (Arc::new(Self { path, cwd, hidden, uploads: Mutex::default() }), FOLDERS.lock());
        all.retain(|each| each.strong_count() > 0);
        all.push(Arc::downgrade(&folder));
        folder
    }

    pub(super) fn open(&self) -> io::Result<Root> {
        let dir = Dir::open_ambient_dir(&self.path, ambient_authority())?;
        let with_real = |path: &PathBuf| [path.clone()].into_iter().chain(path.canonicalize());
        let tops: Vec<_> = [&self.cwd, &self.path].into_iter().flat_map(with_real).collect();
        let within = |path: PathBuf| tops.iter().find_map(|top| to_text(path.strip_prefix(top).ok()?));
        let hidden = self.hidden.iter().flat_map(with_real).filter_map(within).filter(|path| !path.is_empty());
        Ok(Root { dir, hidden: hidden.collect() })
    }

    /// Also gives the caller's `path` without its links. Its last parts need not exist.
    fn resolve(&self, path: &Path) -> io::Result<(Root, String)> {
        let (root, outside) = (self.open()?, || refusal("it leads out of the kernel's folder"));
        let path = Path::new(".").join(path.strip_prefix(&self.cwd).unwrap_or(path));
        for existing in path.ancestors() {
            let real = match root.dir.canonicalize(existing) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(error) if error.kind() == ErrorKind::PermissionDenied && error.raw_os_error().is_none() => break,
                real => real?.join(path.strip_prefix(existing).expect("it is an ancestor")),
            };
            let real = to_text(&real).ok_or_else(outside)?;
            if root.hidden.iter().any(|hidden| Path::new(&real).starts_with(hidden)) {
                return Err(refusal("it is hidden from cells, or holds the kernel's saved state"));
            }
            return Ok((root, real));
        }
        Err(outside())
    }

    pub fn list(&self, path: &Path, scope: Scope) -> io::Result<Tree> {
        let (root, path) = self.resolve(path)?;
        root.folder(&path, false)?;
        root.walk(&path, scope, None).map_err(|error| io::Error::other(format!("it {error}")))
    }

    pub fn read(&self, path: &Path) -> io::Result<File> {
        let (root, path) = self.resolve(path)?;
        root.read(&path)
    }

    /// Makes the folders on the way. A file that is replaced passes its mode on.
    pub fn write(self: &Arc<Self>, path: &Path) -> io::Result<Upload> {
        let (root, path) = self.resolve(path)?;
        let present = root.stat(&path)?;
        if path.is_empty() || present.is_some_and(|stat| stat.is_folder()) {
            return Err(io::Error::other("it is a folder"));
        }
        let draft = Draft::new(root.folder(split(&path).0, true)?, &uuid::Uuid::new_v4().simple().to_string())?;
        present
            .iter()
            .filter(|stat| stat.kind == Kind::File)
            .try_for_each(|stat| sys::set_mode(&draft.file, stat.mode))?;
        Ok(Upload { folder: self.clone(), path, draft })
    }
}

impl Root {
    /// With `creates`, it makes those on the way that are missing.
    pub fn folder(&self, path: &str, creates: bool) -> io::Result<Dir> {
        path.split('/').filter(|name| !name.is_empty()).try_fold(self.dir.try_clone()?, |dir, name| {
            if creates
                && let Err(error) = dir.create_dir(name)
                && error.kind() != ErrorKind::AlreadyExists
            {
                return dir.open_dir_nofollow(name).or(Err(error));
            }
            dir.open_dir_nofollow(name)
        })
    }

    pub fn stat(&self, path: &str) -> io::Result<Option<Stat>> {
        let (above, name) = split(path);
        match self.folder(above, false).and_then(|dir| dir.symlink_metadata(name)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            found => Ok(Some(Stat::of(&found?))),
        }
    }

    pub fn read(&self, path: &str) -> io::Result<File> {
        let (above, name) = split(path);
        open_regular(&self.folder(above, false)?, if name.is_empty() { "." } else { name })
    }
}

/// It does not wait, as it would for the writer of a pipe.
pub fn open_regular(dir: &Dir, name: impl AsRef<Path>) -> io::Result<File> {
    let irregular = || io::Error::other("it is not a regular file");
    let opened = dir.open_with(&name, OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true));
    let file = opened.map_err(|error| if dir.is_dir(&name) { irregular() } else { error })?;
    if file.metadata()?.is_file() { Ok(file.into_std()) } else { Err(irregular()) }
}

impl Draft {
    /// It replaces a draft with the same `label`, which a host that was killed may have left.
    pub fn new(dir: Dir, label: &str) -> io::Result<Self> {
        let name = format!("{DRAFT_PREFIX}{label}");
        let _ = dir.remove_file(&name);
        let file = dir.open_with(&name, OpenOptions::new().write(true).create_new(true))?.into_std();
        Ok(Self { dir, name, file })
    }

    pub fn publish(&self, name: &str) -> io::Result<()> {
        self.dir.rename(&self.name, &self.dir, name)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // It is not there once it has been published.
        let _ = self.dir.remove_file(&self.name);
    }
}

impl Upload {
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.draft.file.write_all(bytes)
    }

    pub fn finish(self) -> io::Result<()> {
        let mut sharers: Vec<_> = FOLDERS.lock().iter().filter_map(Weak::upgrade).collect();
        sharers.retain(|each| each.path == self.folder.path);
        // Held throughout, so that a walk which sees the new file also learns that no cell wrote it.
        let mut watches: Vec<_> = sharers.iter().map(|each| each.uploads.lock()).collect();
        let name = split(&self.path).1;
        self.draft.publish(name)?;
        let upload = self.draft.dir.symlink_metadata(name).ok().map(|found| (self.path.clone(), Stat::of(&found)));
        watches.iter_mut().filter_map(|watch| watch.as_mut()).for_each(|uploads| uploads.extend(upload.clone()));
        Ok(())
    }
}
