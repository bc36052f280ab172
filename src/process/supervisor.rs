//! The headers of the frames between the host and the supervisor, which is the parent of a kernel or a guest.

use serde::{Deserialize, Serialize};

use crate::sys;
use crate::types::Tie;

#[derive(Serialize)]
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

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum FromSupervisor {
    /// The answer to `Interrupt`: the signals have been sent.
    Interrupted,
    /// The kernel's processes have passed their memory limit.
    OverLimit {
        request: u64,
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

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Exit {
    pub code: Option<i32>,
    pub signal: Option<String>,
}

impl Exit {
    /// A negative status is a signal.
    pub fn from_status(status: Option<i32>) -> Self {
        let signal = status.filter(|&status| status < 0).map(|status| sys::signal_name(status.saturating_neg()));
        Self { code: status.filter(|&status| status >= 0), signal }
    }

    /// Completes "it …".
    pub fn describe(&self) -> String {
        match (&self.signal, self.code) {
            (Some(signal), _) => format!("was ended by {signal}"),
            (None, Some(code)) => format!("ended with exit code {code}"),
            (None, None) => "ended".into(),
        }
    }
}
