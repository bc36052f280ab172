//! Remembers the values that a kernel was pickling when it ended, so that later kernels leave them out of their saves.

use std::collections::HashSet;

use super::saver::MAX_ATTEMPTS;
use super::stream::Working;
use crate::session::SuspectValue;
use crate::types::Loss;

/// It lasts as long as the provisioner. A value is known by its name and its kind, since a new kernel has new addresses.
#[derive(Default)]
pub struct Culprits {
    skipped: Vec<SuspectValue>,
    seen: HashSet<(String, String)>,
    /// The latest, until it has been reported.
    pub unreported: Option<Loss>,
    /// How many kernels have ended in a save since the last whole one.
    pub ends_in_a_row: usize,
}

impl Culprits {
    pub fn to_skip(&self) -> impl Iterator<Item = &SuspectValue> {
        self.skipped.iter()
    }

    /// Whether to save only on request. A kernel that saves as it starts might otherwise never get to run a cell.
    pub fn are_too_many(&self) -> bool {
        self.ends_in_a_row >= MAX_ATTEMPTS
    }

    /// Unless it `is_certain`, the value gets a second try: a thread may have crashed, or the system may have killed the
    /// kernel, and a sound variable must not go unsaved for that.
    pub fn note(&mut self, Working { name, kind, .. }: Working, effect: &str, is_certain: bool) {
        let reason = format!("pickling it {effect}");
        if is_certain || !self.seen.insert((name.clone(), kind.clone())) {
            tracing::warn!(effect, "a value has ended the kernel, and will be left out of later snapshots");
            self.skipped.push(SuspectValue {
                name: name.clone(),
                address: None,
                kind: Some(kind),
                reason: reason.clone(),
            });
        }
        self.unreported = Some(Loss { name, reason });
    }
}
