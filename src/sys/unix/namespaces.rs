//! What a sandbox needs to know from `/proc`. Only Linux has namespaces; elsewhere these functions find nothing.

use std::fs;
use std::path::PathBuf;

pub const HAS_NAMESPACES: bool = cfg!(target_os = "linux");
const MAX_SEARCHED: usize = 64;

/// The paths that this machine's Unix sockets are bound to.
pub fn bound_sockets() -> Vec<PathBuf> {
    let table = fs::read("/proc/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let paths = table.lines().filter_map(|line| line.find(" /").map(|at| PathBuf::from(&line[at + 1..])));
    let is_socket = |path: &PathBuf| {
        path.symlink_metadata().is_ok_and(|metadata| std::os::unix::fs::FileTypeExt::is_socket(&metadata.file_type()))
    };
    paths.collect::<std::collections::BTreeSet<_>>().into_iter().filter(is_socket).collect()
}

/// The pid, as the host sees it, of the descendant of `root` whose pid in its own namespace is `own_pid`.
pub fn find_descendant(root: u32, own_pid: u32) -> Option<u32> {
    let mut found = vec![root];
    for index in 0..MAX_SEARCHED {
        let pid = *found.get(index)?;
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        let numbers = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
        if index > 0 && numbers.and_then(|numbers| numbers.split_whitespace().last()?.parse().ok()) == Some(own_pid) {
            return Some(pid);
        }
        let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
        found.extend(children.split_whitespace().filter_map(|child| child.parse::<u32>().ok()));
    }
    None
}
