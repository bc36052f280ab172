//! Builds a manifest from a pickler's stream, hashing and writing its chunks side by side.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;
use tokio::task::{JoinHandle, spawn_blocking};

use crate::store::{Blob, Manifest, Store, Unit, name_of};
use crate::types::Loss;

const CHUNKS_IN_FLIGHT: usize = 4;
/// Room beyond `maxBytes` for the surroundings.
const SPARE_BYTES: u64 = 256 << 20;

#[derive(Deserialize)]
pub struct Skipped {
    #[serde(flatten)]
    loss: Loss,
    /// The limit on size that it passed, if that is the reason.
    limit: Option<Limit>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Limit {
    MaxVariableBytes,
    MaxBytes,
}

#[derive(Default)]
pub struct Received {
    pub manifest: Manifest,
    /// The variables past the limit for one.
    pub oversized: Vec<String>,
    /// Those, and the ones that did not fit within the limit for all.
    pub too_large: Vec<Loss>,
    pub bytes_written: u64,
}

struct Stored {
    name: String,
    bytes: u64,
    written: io::Result<bool>,
}

/// After a failure it only counts: the sender cannot be stopped in the middle, so the stream is read to its end.
pub struct Assembly {
    /// Without one, chunks are only hashed.
    store: Option<Arc<Store>>,
    bytes_left: u64,
    /// Each with whether it ends its blob.
    in_flight: VecDeque<(JoinHandle<Stored>, bool)>,
    blob: Blob,
    blobs: Vec<Blob>,
    /// The id of each member's unit.
    homes: HashMap<String, String>,
    received: Received,
    failure: Option<String>,
}

impl Assembly {
    pub fn new(store: Option<Arc<Store>>, max_bytes: u64) -> Self {
        let (in_flight, blob, blobs, homes, received) = Default::default();
        let bytes_left = max_bytes.saturating_add(SPARE_BYTES);
        Self { store, bytes_left, in_flight, blob, blobs, homes, received, failure: None }
    }

    pub async fn chunk(&mut self, content: Bytes, ends_blob: bool) {
        match self.bytes_left.checked_sub(content.len() as u64) {
            Some(left) => self.bytes_left = left,
            None => self.fail("the kernel sent more than maxBytes"),
        }
        if self.failure.is_none() {
            let store = self.store.clone().filter(|_| !content.is_empty());
            let work = move || {
                let name = name_of(&content);
                let written = store.map_or(Ok(false), |store| store.chunks.put(&name, &content));
                Stored { name, bytes: content.len() as u64, written }
            };
            self.in_flight.push_back((spawn_blocking(work), ends_blob));
        }
        self.await_writes(CHUNKS_IN_FLIGHT).await;
    }

    /// Waits until no more than `allowed` chunks are under way.
    pub async fn await_writes(&mut self, allowed: usize) {
        while self.in_flight.len() > allowed
            && let Some((work, _)) = self.in_flight.front_mut()
        {
            // It stays in the queue until it is done, so that a later call waits for it if this one is cancelled.
            let Stored { name, bytes, written } = work.await.expect("storing a chunk does not panic");
            let ends_blob = self.in_flight.pop_front().is_some_and(|(_, ends_blob)| ends_blob);
            match written {
                Ok(written) => self.received.bytes_written += if written { bytes } else { 0 },
                Err(error) => self.fail(error),
            }
            self.blob.bytes += bytes;
            self.blob.chunks.extend((bytes > 0).then_some(name));
            if ends_blob {
                self.blobs.push(std::mem::take(&mut self.blob));
            }
        }
    }

    pub async fn unit(&mut self, mut unit: Unit, needs: Vec<String>, class_tokens: &[String]) {
        self.await_writes(0).await;
        unit.blobs = std::mem::take(&mut self.blobs);
        for member in needs {
            match self.homes.get(&member) {
                Some(id) => _ = unit.needs.insert(member, id.clone()),
                None => self.fail("the kernel sent a unit before one that it needs"),
            }
        }
        // The pickle has the members' own names in it, and leaves out their other names.
        unit.form = hash_of(&(&unit.blobs, &unit.needs));
        // A class is restored in place, so that a change to it is none to its instances.
        let is_classes = !class_tokens.is_empty();
        unit.id = if is_classes {
            hash_of(&(class_tokens, unit.members.keys().collect::<Vec<_>>()))
        } else {
            unit.form.clone()
        };
        self.homes.extend(unit.members.keys().map(|member| (member.clone(), unit.id.clone())));
        self.received.manifest.units.push(unit);
    }

    pub async fn end(&mut self, skipped: Vec<Skipped>) {
        self.await_writes(0).await;
        self.received.manifest.surroundings = self.blobs.pop().unwrap_or_default();
        for Skipped { loss, limit } in skipped {
            self.received.oversized.extend((limit == Some(Limit::MaxVariableBytes)).then(|| loss.name.clone()));
            self.received.too_large.extend(limit.map(|_| loss.clone()));
            self.received.manifest.skipped.push(loss);
        }
        self.received.manifest.skipped.sort_by(|one, other| one.name.cmp(&other.name));
        self.received.oversized.sort();
    }

    fn fail(&mut self, cause: impl ToString) {
        self.failure.get_or_insert_with(|| cause.to_string());
    }

    pub fn finish(self) -> Result<Received, String> {
        self.failure.map_or(Ok(self.received), Err)
    }
}

fn hash_of(value: &impl serde::Serialize) -> String {
    name_of(&serde_json::to_vec(value).expect("it is plain data"))[..32].into()
}
