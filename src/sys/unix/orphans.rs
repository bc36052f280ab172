//! Finds and kills a supervisor's descendants when the supervisor cannot, because it is dead, stopped, or never started
//! properly.

use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::child::send;

const MAX_ROUNDS: usize = 50;

/// Kills the processes in `leader`'s session, and those whose environment has the entry `family`, but not `leader`
/// itself. It repeats, since they may be forking. `leader` must be unreaped, or its pid could name another session.
pub fn kill_all(leader: Pid, family: Option<&str>) {
    for _ in 0..MAX_ROUNDS {
        let orphans = find(leader, family);
        if orphans.is_empty() {
            return;
        }
        tracing::debug!(supervisor = %leader, count = orphans.len(), "killing orphans");
        orphans.into_iter().for_each(|pid| send(pid, Signal::SIGKILL));
        std::thread::sleep(Duration::from_millis(1));
    }
    tracing::warn!(supervisor = %leader, "some orphans may have outlived SIGKILL");
}

fn in_session(pid: Pid, leader: Pid) -> bool {
    nix::unistd::getsid(Some(pid)) == Ok(leader)
}

#[cfg(target_os = "linux")]
fn find(leader: Pid, family: Option<&str>) -> Vec<Pid> {
    let read = |pid: Pid, file: &str| std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let in_family = |pid| {
        family
            .is_some_and(|family| read(pid, "environ").split(|&byte| byte == 0).any(|entry| entry == family.as_bytes()))
    };
    // A zombie has no memory. Signals do not remove it, so counting it would use up every round.
    let is_alive = |pid| !read(pid, "statm").starts_with(b"0 ");
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw))
        .filter(|&pid| pid != leader && (in_session(pid, leader) || in_family(pid)) && is_alive(pid))
        .collect()
}

#[cfg(not(target_os = "linux"))]
fn find(leader: Pid, _family: Option<&str>) -> Vec<Pid> {
    use crate::log::OrWarn;

    let listing = std::process::Command::new("/bin/ps").args(["-A", "-o", "pid="]).output().or_warn("list processes");
    String::from_utf8_lossy(&listing.map(|output| output.stdout).unwrap_or_default())
        .split_whitespace()
        .filter_map(|pid| pid.parse().ok().map(Pid::from_raw))
        .filter(|&pid| pid != leader && in_session(pid, leader))
        .collect()
}
