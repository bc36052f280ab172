//! Tells a model what its cell did to files.

use super::Cell;
use crate::types::{FileChange, FileChangeKind, list, quoted_path};

pub fn of_files(cell: &Cell) -> Option<String> {
    let sentence = |verb: &str, paths: Vec<String>| {
        (!paths.is_empty()).then(|| format!("{verb} {}.", list(paths.iter().map(String::as_str))))
    };
    let sentences = match &cell.rolled_back_files {
        Some(undone) => [("Put back", &undone.restored), ("Removed", &undone.removed)]
            .map(|(verb, paths)| sentence(verb, paths.iter().map(|path| quoted_path(path)).collect()))
            .to_vec(),
        None => {
            let deeds = [
                ("Created", FileChangeKind::Created),
                ("Changed", FileChangeKind::Changed),
                ("Deleted", FileChangeKind::Deleted),
            ];
            let of_kind = |kind| cell.files.iter().filter(|file| file.change == kind).map(describe).collect();
            deeds.map(|(verb, kind)| sentence(verb, of_kind(kind))).to_vec()
        }
    };
    let sentences: Vec<_> = sentences.into_iter().flatten().collect();
    (!sentences.is_empty()).then(|| format!("[files] {}", sentences.join(" ")))
}

fn describe(FileChange { path, size, change }: &FileChange) -> String {
    let size = match *size as f64 {
        _ if *change == FileChangeKind::Deleted => return quoted_path(path),
        bytes @ ..1e3 => format!("{bytes} B"),
        bytes @ ..1e6 => format!("{:.1} kB", bytes / 1e3),
        bytes @ ..1e9 => format!("{:.1} MB", bytes / 1e6),
        bytes => format!("{:.1} GB", bytes / 1e9),
    };
    format!("{} ({size})", quoted_path(path))
}
