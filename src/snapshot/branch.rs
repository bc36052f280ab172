//! Looks into a store, and cuts a new one from it, without its lock: another provisioner may be writing to it.

use std::path::Path;

use serde::Serialize;

use super::chunks::Chunks;
use super::manifest::{Manifest, Serial};
use super::store::{OpenError, Store, read_manifests};

/// `Stored` in `ts/adapters/pi/stores.ts`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stored {
    serial: Serial,
    cell: u64,
    is_checkpoint: bool,
}

fn whole_manifests(folder: &Path) -> Result<impl Iterator<Item = Manifest>, OpenError> {
    Ok(read_manifests(&folder.join("manifests"))?.into_values().flatten())
}

/// Oldest first, and without the damaged ones.
pub fn snapshots_in(folder: &Path) -> Result<Vec<Stored>, OpenError> {
    let labels = whole_manifests(folder)?.map(|manifest| manifest.label);
    Ok(labels.map(|it| Stored { serial: it.serial, cell: it.cell, is_checkpoint: it.checkpoint.is_some() }).collect())
}

/// Makes `target`, which must be new, what `source` was when `serial` was its latest snapshot.
pub fn branch(source: &Path, serial: Serial, target: &Path) -> Result<(), OpenError> {
    let (store, chunks) = (Store::open(target, "a branch that is being made")?, Chunks(source.join("chunks")));
    let mut wanted = whole_manifests(source)?.filter(|manifest| manifest.label.serial <= serial);
    Ok(wanted.try_for_each(|manifest| store.copy_in(&chunks, manifest))?)
}
