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

/// Asks libproc, since Seatbelt's sandboxes refuse to run the setuid `/bin/ps`.
#[cfg(target_os = "macos")]
fn find(leader: Pid, _family: Option<&str>) -> Vec<Pid> {
    // SAFETY: with no buffer it only gives the count, and some room for processes that start meanwhile.
    let room = unsafe { libc::proc_listallpids(std::ptr::null_mut(), 0) };
    let mut pids: Vec<libc::pid_t> = vec![0; room.try_into().unwrap_or(0)];
    // SAFETY: the size is the buffer's, in bytes.
    if unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&*pids) as libc::c_int) } <= 0 {
        tracing::warn!("cannot list processes");
    }
    // The list has process 0 and unused room, and to `getsid` 0 means the caller.
    let pids = pids.into_iter().filter(|&pid| pid > 0).map(Pid::from_raw);
    pids.filter(|&pid| pid != leader && in_session(pid, leader)).collect()
}
