//! The kernel's life and its queue of requests.
//!
//! The host's thread talks only to the [`desk`], under one lock and without waiting, so what it sees is in call order.
//! One task, the [`driver`], owns the process and does all that takes time. Every answer goes through the [`outbox`].

mod active;
mod calls;
mod cell;
mod death;
mod desk;
mod driver;
mod notebook;
mod options;
mod outbox;
mod protocol;
mod provisioner;
mod request;
mod restore;
mod result;
mod save;
mod serve;
mod session;
mod start;
mod stop;
#[cfg(test)]
mod tests;
mod undo;

pub use calls::CallId;
pub use cell::TIMEOUT_NOTICE;
pub use death::{RESTART_NOTICE, Restart, RestartReason, list};
pub use desk::{Shutdown, Stage, State, Status};
pub use options::{CellOptions, Hears, Options};
pub use outbox::{Event, Reply};
pub use protocol::FromKernel;
pub use provisioner::Provisioner;
pub use request::{RequestId, UndoTarget, Work};
pub use result::{CellError, CellResult, CellStatus};
