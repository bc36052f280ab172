//! The symbolic links that a path passes through.

use std::path::{Path, PathBuf};

/// Linux follows no more links than this in one path.
pub const MAX_LINKS: usize = 40;

/// The links on the way to `path`, including those that a link's target passes through. Each is named by the real path
/// of its folder.
pub fn links_in(path: &Path) -> Vec<PathBuf> {
    let (mut links, mut paths) = (Vec::new(), vec![path.to_owned()]);
    while let Some(path) = paths.pop().filter(|_| links.len() < MAX_LINKS) {
        for step in path.ancestors() {
            let (Ok(target), Some(folder), Some(name)) = (step.read_link(), step.parent(), step.file_name()) else {
                continue;
            };
            let Ok(folder) = folder.canonicalize() else { continue };
            let link = folder.join(name);
            if !links.contains(&link) {
                paths.push(folder.join(target));
                links.push(link);
            }
        }
    }
    links
}
