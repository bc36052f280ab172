//! The list of what one snapshot holds. This is a stored format: see `docs/snapshot-format.md` before changing it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::frame::MAX_FRAME_BYTES;
use crate::types::{CellStatus, Loss};

pub const VERSION: u32 = 2;
/// Serials and cells are counted on from, and reach JavaScript as numbers.
pub(super) const MAX_COUNT: u64 = (1 << 53) - 1;

/// Numbers the snapshots of a store. The highest is the present state.
pub type Serial = u64;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Manifest {
    #[serde(flatten)]
    pub label: Label,
    /// Each after those that it needs.
    pub units: Vec<Unit>,
    pub skipped: Vec<Loss>,
    /// The working directory, `sys.path` and the like.
    pub surroundings: Blob,
}

/// Where a snapshot stands among the others.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Label {
    pub serial: Serial,
    /// The last cell that had finished.
    pub cell: u64,
    /// The checkpoint that an undo would take back.
    pub head: Option<Serial>,
    pub checkpoint: Option<Checkpoint>,
    /// A cell left this state by failing, and was to be rolled back. It can be checked out, but is never resumed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rolled_back: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Checkpoint {
    pub cell: u64,
    pub code: String,
    pub status: CellStatus,
    /// Milliseconds since 1970.
    pub at: u64,
    /// The snapshot of the state that the cell began with.
    pub before: Serial,
}

/// One pickle, which holds one or more variables.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Unit {
    /// What other units refer to it by. It follows `form`, except that classes keep theirs when they change.
    pub id: String,
    /// A hash of all that it holds and needs.
    pub form: String,
    /// The names to bind each member to.
    pub members: BTreeMap<String, Vec<String>>,
    /// The id of the unit of each member that it refers to.
    pub needs: BTreeMap<String, String>,
    /// Lower ranks are loaded first.
    pub rank: u8,
    /// The pickle, and then its buffers.
    pub blobs: Vec<Blob>,
    /// In a pack of small variables that have nothing to do with each other, a hash of each member.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub digests: BTreeMap<String, String>,
    /// It was not live: it failed to load from an earlier snapshot, and is kept for another try.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub carried: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Blob {
    pub bytes: u64,
    /// The BLAKE3 hash of each part, in hexadecimal.
    pub chunks: Vec<String>,
}

#[derive(Deserialize, Serialize)]
struct Envelope {
    version: u32,
    #[serde(default)]
    checksum: String,
}

#[derive(Debug, PartialEq)]
pub enum Unreadable {
    Damaged,
    Newer(u32),
}

impl Label {
    /// The highest number of a cell that it knows of. Unlike `cell`, it counts one that ended its kernel.
    pub fn last_cell(&self) -> u64 {
        self.checkpoint.as_ref().map_or(self.cell, |checkpoint| checkpoint.cell.max(self.cell))
    }
}

impl Unit {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.members.values().flatten()
    }

    pub fn is_pack(&self) -> bool {
        !self.digests.is_empty()
    }

    pub fn losses(&self, reason: &str) -> impl Iterator<Item = Loss> {
        self.names().map(|name| Loss { name: name.clone(), reason: reason.into() })
    }

    pub fn bytes(&self) -> u64 {
        self.blobs.iter().map(|blob| blob.bytes).sum()
    }
}

impl Manifest {
    fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.units.iter().flat_map(|unit| &unit.blobs).chain([&self.surroundings])
    }

    pub fn chunks(&self) -> impl Iterator<Item = &String> {
        self.blobs().flat_map(|blob| &blob.chunks)
    }

    /// A checksum shows only that the file is as it was written. Chunk names become paths, and a blob's size is
    /// allocated before its chunks come.
    fn is_safe_to_use(&self) -> bool {
        self.label.serial.max(self.label.last_cell()) <= MAX_COUNT
            && self.chunks().all(|name| blake3::Hash::from_hex(name).is_ok())
            && self.blobs().all(|blob| blob.bytes.div_ceil(MAX_FRAME_BYTES as u64) <= blob.chunks.len() as u64)
    }

    /// The units of the variables that there were.
    pub fn live_units(&self) -> impl Iterator<Item = &Unit> {
        self.units.iter().filter(|unit| !unit.carried)
    }

    pub fn encode(&self) -> Vec<u8> {
        let body = serde_json::to_string(self).expect("a manifest is plain data");
        let envelope = Envelope { version: VERSION, checksum: blake3::hash(body.as_bytes()).to_string() };
        format!("{}\n{body}\n", serde_json::json!(envelope)).into_bytes()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        let mut lines = std::str::from_utf8(bytes).map_err(|_| Unreadable::Damaged)?.lines();
        let mut line = || lines.next().unwrap_or_default();
        let envelope: Envelope = serde_json::from_str(line()).map_err(|_| Unreadable::Damaged)?;
        if envelope.version > VERSION {
            return Err(Unreadable::Newer(envelope.version));
        }
        let body = line();
        let manifest = serde_json::from_str::<Self>(body).ok();
        manifest
            .filter(|_| blake3::hash(body.as_bytes()).to_string() == envelope.checksum)
            .filter(Self::is_safe_to_use)
            .ok_or(Unreadable::Damaged)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sample() -> Manifest {
        let blobs = vec![Blob { bytes: 1, chunks: vec![blake3::hash(b"x").to_string()] }];
        let members = [("é".into(), vec!["é".into(), "b".into()])].into();
        Manifest { units: vec![Unit { members, blobs, ..Unit::default() }], ..Manifest::default() }
    }

    #[test]
    fn a_newer_version_is_told_from_damage() {
        assert_eq!(Manifest::decode(b"{\"version\":3}\nanything"), Err(Unreadable::Newer(3)));
    }

    #[test]
    fn a_chunk_name_that_is_a_path_is_damage() {
        let surroundings = Blob { bytes: 1, chunks: vec!["../lock".into()] };
        assert_eq!(Manifest::decode(&Manifest { surroundings, ..sample() }.encode()), Err(Unreadable::Damaged));
    }

    #[test]
    fn a_number_that_cannot_be_true_is_damage() {
        let chunks = sample().units[0].blobs[0].chunks.clone();
        for manifest in [
            Manifest { label: Label { serial: u64::MAX, ..Label::default() }, ..sample() },
            Manifest { label: Label { cell: 1 << 53, ..Label::default() }, ..sample() },
            Manifest { surroundings: Blob { bytes: 1, chunks: Vec::new() }, ..sample() },
            Manifest { surroundings: Blob { bytes: u64::MAX, chunks }, ..sample() },
        ] {
            assert_eq!(Manifest::decode(&manifest.encode()), Err(Unreadable::Damaged), "{manifest:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_changed_byte_never_gives_another_manifest(at: proptest::sample::Index, byte: u8) {
            let mut bytes = sample().encode();
            prop_assert_eq!(Manifest::decode(&bytes), Ok(sample()));
            *at.get_mut(&mut bytes) = byte;
            prop_assert!(Manifest::decode(&bytes).ok().is_none_or(|manifest| manifest == sample()));
        }
    }
}
