//! Packages and interpreters, by way of uv.
//!
//! No interpreter of the user's is ever changed. Packages go into *layers*: folders in our cache that never change once
//! they are complete, which a kernel puts at the front of its path. An install resolves, builds a new layer and only then
//! switches to it, so a failure or an abort at any point changes nothing, and modules that are imported keep their files.

mod confined;
mod context;
mod dependents;
mod installer;
mod layers;
mod missing;
mod options;
mod pip_config;
mod request;
mod requirement;
mod source_build;
mod uv;
mod uv_config;
mod venv;

pub use context::{InstallContext, KernelLocation};
pub use installer::{INSTALL_CALL, INSTALL_FUNCTION, Installer};
pub use missing::Advice;
pub use options::PackageOptions;
pub use request::Offer;
#[cfg(feature = "binding")]
pub use requirement::is_by_name;
#[cfg(feature = "binding")]
pub use uv::{find_uvs, uv_problem};
