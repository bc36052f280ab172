//! A provisioner: its queue of requests, and the kernels that serve them one after another.
//!
//! The host's thread only touches the [`queue`], and never waits. One task, the [`driver`], does all that takes time: it
//! has [`start`] bring up a kernel, lets [`serve`] run requests on it, and deals with its end.

mod cell;
mod death;
mod driver;
mod files;
mod notebook;
mod notice;
mod options;
mod provisioner;
mod queue;
mod request;
mod results;
mod serve;
mod start;
#[cfg(test)]
mod tests;

pub use files::Handover;
pub use options::{CellOptions, Options};
pub use provisioner::Provisioner;
pub use queue::{Lifecycle, Shutdown, Status};
pub use request::{Effect, SeedSlot, Work};
