//! Where the user's cache is.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// Our folder in it, unless the host's variables name no home.
pub fn user_cache(variables: &BTreeMap<String, String>) -> Option<PathBuf> {
    let absolute = |name| variables.get(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let caches = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    caches.map(|caches| caches.join("ipython-provisioner"))
}
