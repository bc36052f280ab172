//! The headers of the frames between the host and the supervisor of a kernel or a guest.

use serde::{Deserialize, Serialize};

use super::Tie;

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ToSupervisor {
    Interrupt {
        request: u64,
    },
    /// Kill the kernel and its processes, but not its frozen copies, nor orphans that are older than the copy `since`.
    /// With `replace`, the kernel that has just been revived takes its place.
    Retire {
        since: Option<u32>,
        replace: bool,
        /// If not, there is no need to wait until the system has taken the kernel apart.
        may_be_tied: bool,
    },
    /// Kill every descendant, and exit.
    End,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum FromSupervisor {
    /// The answer to `Interrupt`: the signals have been sent.
    Interrupted,
    /// The kernel's processes have passed their memory limit.
    OverLimit {
        request: u64,
    },
    /// The kernel has more descendants than `limit`, so the supervisor is about to kill some.
    TooManyProcesses {
        request: u64,
        limit: u32,
    },
    /// Memory use has stayed over the limit, so the supervisor is about to kill the largest process.
    Killing {
        limit: u64,
        is_kernel: bool,
        pid: u32,
    },
    /// The kernel has exited. A negative status is a signal. The frame's body is Python's report of a native crash, if
    /// any.
    Exited {
        status: i32,
        last_begun: u64,
    },
    /// A frozen copy has started a process that is ready to be a kernel.
    Revived {
        pid: u32,
    },
    NotRevived {
        tie: Tie,
    },
    /// The answer to [`ToSupervisor::Retire`]. It is not done if something has outlived SIGKILL.
    Retired {
        is_done: bool,
    },
    /// The memory that ending all frozen copies would free.
    Measured {
        bytes: u64,
    },
    /// Every descendant is dead, so the host need not look for orphans.
    Swept,
}

/// What the supervisor is to do, when it is told on the snapshot channel.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// Has a frozen copy start a worker that pickles. The body is a `SaveOrder`.
    Save,
    /// Kills that worker. Once it is gone the body comes back, and then a byte that is 1 if it had been blocked.
    Stop,
    /// Interrupts a kernel that is pickling by itself.
    Interrupt,
    /// Kills a frozen copy.
    Discard,
    /// Has an exact copy start a kernel, to replace the present one. The body is the marker that they will exchange.
    Replace,
    /// Has an exact copy start a fork. The body names the socket that it is to connect to.
    Fork,
    /// Asks for the memory of all copies.
    Measure,
}

#[derive(Serialize, Deserialize)]
pub struct SnapshotCommand {
    pub action: Action,
    pub pid: u32,
}
