//! Where the user's cache is, and how its entries are named.

use std::path::PathBuf;

use crate::sys::{self, NULL_DEVICE};
use crate::types::Variables;

/// This package's folder in the user's cache, or `None` if `variables` name no home.
pub fn user_cache(variables: &Variables) -> Option<PathBuf> {
    let named = variables.get("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let caches = named.or_else(|| sys::cache_folder(variables));
    caches.map(|caches| caches.join("ipython-provisioner"))
}

/// Like [`user_cache`], for a process with no temporary folder to fall back on. Nothing can be created under the null
/// device, so that process runs without a cache.
pub fn user_cache_or_nowhere(variables: &Variables) -> PathBuf {
    user_cache(variables).unwrap_or(NULL_DEVICE.into())
}

/// The file name of the cache entry for `key`.
pub fn entry_name(key: impl AsRef<[u8]>) -> String {
    blake3::hash(key.as_ref()).to_hex()[..32].into()
}
