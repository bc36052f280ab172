//! Snapshots on disk: manifests, and the chunks of pickles that they name. The pickles themselves are never read here.

mod chunks;
mod folder;
mod manifest;
mod progress;

pub use chunks::{Chunks, name_of};
pub use folder::{ENVIRONMENT_FILE, OpenError, Store, has_snapshots, holder_of, snapshots_in};
pub use manifest::{Blob, Checkpoint, Label, Manifest, Serial, Unit};
pub use progress::{Progress, Undo};
