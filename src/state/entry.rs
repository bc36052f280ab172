//! One state of a history, and the forms in which it is held: as a frozen copy, which is a paused clone of the kernel's
//! process, as a snapshot of pickles, or both.

use std::collections::HashMap;
use std::sync::Arc;

use crate::session::FrozenCopy;
use crate::store::{Label, Manifest};
use crate::types::Tie;

/// Numbers that no other change in this host has. Two states of one lineage agree on a variable if these are equal.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Version {
    pub value: u64,
    /// It changes only when a cell binds the name to another object.
    pub binding: u64,
}

/// For each variable that a cell has changed.
pub type Versions = HashMap<String, Version>;

/// The forms in which a state is held. Entries share them when they are the same state.
#[derive(Clone, Default)]
pub struct Contents {
    pub copy: Option<Arc<FrozenCopy>>,
    /// It may have been stored under another entry's label.
    pub snapshot: Option<Arc<Manifest>>,
    pub versions: Arc<Versions>,
    /// Why it has no exact copy, where that is known.
    pub tie: Option<Tie>,
}

#[derive(Clone)]
pub struct Entry {
    pub label: Label,
    pub contents: Contents,
    /// Why the last attempt to save it failed.
    pub failure: Option<String>,
}

impl Contents {
    pub fn new(copy: Option<Arc<FrozenCopy>>, versions: Arc<Versions>) -> Self {
        let tie = copy.as_ref().map_or(Some(Tie::Platform), |copy| copy.tie.clone());
        Self { copy, snapshot: None, versions, tie }
    }

    pub fn is_empty(&self) -> bool {
        self.copy.is_none() && self.snapshot.is_none()
    }

    pub fn exact_copy(&self) -> Result<Arc<FrozenCopy>, Tie> {
        self.tie.clone().map_or_else(|| self.copy.clone().ok_or(Tie::NoCopy), Err)
    }

    pub fn shares_copy_with(&self, other: &Self) -> bool {
        self.copy.as_ref().zip(other.copy.as_ref()).is_some_and(|(own, others)| Arc::ptr_eq(own, others))
    }
}

impl Entry {
    pub fn stored(snapshot: Arc<Manifest>) -> Self {
        let label = snapshot.label.clone();
        Self { label, contents: Contents { snapshot: Some(snapshot), ..Contents::default() }, failure: None }
    }

    /// Whether the store has it, under its own label.
    pub fn is_stored(&self) -> bool {
        self.contents.snapshot.as_ref().is_some_and(|snapshot| snapshot.label.serial == self.label.serial)
    }

    /// Whether a new kernel could begin from it.
    pub fn can_be_resumed(&self) -> bool {
        !self.contents.is_empty() && !self.label.rolled_back
    }

    /// Whether the store lacks it, and a save could change that.
    pub fn can_be_stored(&self) -> bool {
        !self.is_stored() && !self.contents.is_empty() && self.failure.is_none()
    }
}
