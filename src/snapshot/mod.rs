//! Saved state: the store on disk, and the work of filling it from a kernel. The pickles themselves are never read here.

mod assembly;
mod branch;
mod chunks;
mod keeper;
mod manifest;
mod options;
mod plan;
mod saver;
mod store;

pub use branch::{branch, snapshots_in};
pub use keeper::{Keeper, Saved};
pub use manifest::{Blob, Checkpoint, Loss, Manifest, Serial, Unit};
pub use options::StateOptions;
pub use plan::{Difference, loading_order};
pub use saver::{Order, Source};
pub use store::{OpenError, Store};
