//! The files of a kernel's working directory: the host's access to them, what each cell did to them, putting that back,
//! and copies of the folder for forks. All of it blocks.

mod copy;
mod folder;
mod gitignore;
mod history;
mod log;
mod replace;
mod tree;
mod version;
mod walk;
mod workspace;

pub use copy::{Offer, folder_for_copies};
pub use folder::{Folder, Upload};
pub use history::FileHistory;
pub use tree::Tree;
pub use walk::{Listing, MAX_ENTRIES, Scope, Walk, WalkError, settling_time};
pub use workspace::{Findings, Workspace};
