//! Changes the files of a folder to other versions, each in one step, so that a kill leaves no file torn.

use std::fs::File;
use std::io;

use cap_fs_ext::DirExt;

use super::folder::{DRAFT_PREFIX, Draft, Root};
use super::tree::{Kind, Stat, split};
use super::version::{Version, Why};
use super::walk::BYTECODE_FOLDER;
use crate::store::Blob;
use crate::sys;
use crate::types::UndoneFiles;

/// Always the same, so that finishing an undo that was cut short also removes the draft that it left.
const DRAFT_LABEL: &str = "undo";

pub struct Replacement {
    pub path: String,
    /// What was there when this was decided.
    pub found: Option<Stat>,
    pub with: Version,
}

/// Writes a file's content.
type Fill<'a> = &'a dyn Fn(&str, &Blob, &mut File) -> io::Result<()>;

/// `replacements` must be sorted by path. It leaves the files whose inodes are in `being_written`, since what their
/// writers add would go to a file that no longer has a name.
pub fn replace_all(
    root: &Root,
    mut replacements: Vec<Replacement>,
    being_written: &[u64],
    fill: Fill<'_>,
    outcome: &mut UndoneFiles,
) {
    replacements.retain(|Replacement { path, found, .. }| {
        let is_open = found.is_some_and(|stat| stat.kind == Kind::File && being_written.contains(&stat.inode));
        is_open.then(|| outcome.keep(path, "the kernel has it open for writing")).is_none()
    });
    // A folder is emptied before it is removed, and is filled before a mode can forbid that.
    let mut kept =
        |each: &Replacement, result: io::Result<()>| result.map_err(|it| outcome.keep(&each.path, it)).is_ok();
    replacements.reverse();
    replacements.retain_mut(|each| {
        let cleared = clear(root, each);
        kept(each, cleared)
    });
    replacements.reverse();
    replacements.retain(|each| kept(each, put(root, each, fill)));
    for each in replacements.iter().rev() {
        if let Version::Folder { mode } = each.with {
            kept(each, root.folder(&each.path, false).and_then(|dir| sys::set_folder_mode(&dir, mode)));
        }
    }
    for Replacement { path, found, with } in replacements {
        match with {
            Version::File { .. } | Version::Link { .. } => outcome.restored.push(path),
            _ if found.is_some_and(|stat| !stat.is_folder()) => outcome.removed.push(path),
            _ => {}
        }
    }
    outcome.kept.sort_by(|one, other| one.path.cmp(&other.path));
}

/// Whether what is there must go first, since a rename cannot replace it.
fn is_in_the_way(Replacement { found, with, .. }: &Replacement) -> bool {
    found.is_some_and(|stat| *with == Version::Absent || stat.is_folder() != matches!(with, Version::Folder { .. }))
}

fn check(root: &Root, path: &str, expected: Option<Stat>) -> io::Result<()> {
    if root.stat(path)? == expected { Ok(()) } else { Err(io::Error::other(Why::ChangedOutside)) }
}

fn clear(root: &Root, replacement: &Replacement) -> io::Result<()> {
    let Some(found) = replacement.found.filter(|_| is_in_the_way(replacement)) else { return Ok(()) };
    let (above, name) = split(&replacement.path);
    let dir = root.folder(above, false)?;
    check(root, &replacement.path, Some(found))?;
    if !found.is_folder() {
        return dir.remove_file_or_symlink(name);
    }
    // Python makes it again, and no walk lists it.
    let _ = dir.open_dir_nofollow(name)?.remove_dir_all(BYTECODE_FOLDER);
    dir.remove_dir(name).map_err(|error| match error.kind() {
        io::ErrorKind::DirectoryNotEmpty => io::Error::other("it holds files that stay"),
        _ => error,
    })
}

fn put(root: &Root, replacement: &Replacement, fill: Fill<'_>) -> io::Result<()> {
    let Replacement { path, found, with } = replacement;
    let ((above, name), expected) = (split(path), found.filter(|_| !is_in_the_way(replacement)));
    match with {
        Version::Absent | Version::Unkept(_) => Ok(()),
        Version::Folder { .. } => root.folder(path, true).map(drop),
        Version::File { mode, content } => {
            let mut draft = Draft::new(root.folder(above, true)?, DRAFT_LABEL)?;
            sys::set_mode(&draft.file, *mode)?;
            fill(path, content, &mut draft.file)?;
            check(root, path, expected)?;
            draft.publish(name)
        }
        Version::Link { target } => {
            let (dir, draft) = (root.folder(above, true)?, format!("{DRAFT_PREFIX}{DRAFT_LABEL}"));
            check(root, path, expected)?;
            let _ = dir.remove_file(&draft);
            sys::create_link(&dir, target.as_ref(), draft.as_ref())?;
            dir.rename(&draft, &dir, name)
        }
    }
}
