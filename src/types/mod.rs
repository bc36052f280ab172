//! Plain data that several layers share.

use std::collections::BTreeMap;

/// Environment variables, by name.
pub type Variables = BTreeMap<String, String>;

/// A size as people write it.
pub fn size(bytes: u64) -> String {
    if bytes.is_multiple_of(1 << 30) {
        format!("{} GiB", bytes >> 30)
    } else {
        format!("{} MiB", (bytes + (1 << 19)) >> 20)
    }
}
