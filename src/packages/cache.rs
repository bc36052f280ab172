//! Where the user's cache is, and how its entries are named.

use std::path::PathBuf;

use crate::types::Variables;

/// Our folder in it, unless the host's variables name no home.
pub fn user_cache(variables: &Variables) -> Option<PathBuf> {
    let absolute = |name| variables.get(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let caches = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    caches.map(|caches| caches.join("ipython-provisioner"))
}

/// For a process that has no scratch folder. Nothing can be made under the null device, so it goes without a cache.
pub fn user_cache_or_nowhere(variables: &Variables) -> PathBuf {
    user_cache(variables).unwrap_or("/dev/null".into())
}

/// For the entry that follows from `key`.
pub fn entry_name(key: impl AsRef<[u8]>) -> String {
    blake3::hash(key.as_ref()).to_hex()[..32].into()
}
