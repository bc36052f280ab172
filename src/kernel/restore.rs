//! Loads a snapshot into a kernel, unit by unit.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;

use super::death::End;
use super::desk::Life;
use super::driver::Driver;
use super::options::Limits;
use super::protocol::{Done, StateStep, Task};
use super::session::Session;
use crate::runtime::{blocking, clock};
use crate::snapshot::{Blob, Loss, Manifest, Store, Unit, loading_order};

/// Loading may have a large library to import. A large unit gets more.
const LOAD_WAIT_MS: u64 = 20_000;
const SLOWEST_BYTES_PER_MS: u64 = 10_000;
const KILL_AFTER_MS: u64 = 2000;
const CHUNKS_IN_FLIGHT: usize = 4;
const LEGACY_FILE: &str = "kernel-state.dill";
const SURROUNDINGS: &str = "<surroundings>";

#[derive(Clone, Debug, Default, Serialize)]
pub struct RestoreReport {
    pub restored: Vec<String>,
    pub failed: Vec<Loss>,
    pub path: PathBuf,
}

pub struct Restored {
    pub report: RestoreReport,
    /// The last cell that had finished when the snapshot was taken.
    pub cell: u64,
}

/// Why a unit was not loaded.
#[derive(Clone)]
pub(super) struct Miss {
    pub reason: String,
    /// Whether it might load at another start.
    may_load_later: bool,
}

impl Driver {
    /// If the kernel ends, what it was loading has been added to `poisoned`, and another kernel may get further.
    pub(super) async fn restore(
        &mut self,
        session: &mut Session,
        life: &Life,
        store: &Arc<Store>,
    ) -> Result<Option<Restored>, End> {
        let mut report = RestoreReport { path: store.path.clone(), ..RestoreReport::default() };
        let damage = store.set_aside.as_ref().map(|aside| Loss {
            name: "<snapshot>".into(),
            reason: format!("the latest manifest is damaged; its files were moved to {}", aside.display()),
        });
        report.failed.extend(damage);
        let latest = store.latest();
        match &latest {
            Some(manifest) => self.restore_manifest(session, life, store, manifest, &mut report).await?,
            None if store.set_aside.is_some() => {}
            None if store.path.join(LEGACY_FILE).exists() => self.import_legacy(session, life, &mut report).await?,
            None => return Ok(None),
        }
        report.restored.sort();
        report.failed.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(Some(Restored { report, cell: latest.map_or(0, |manifest| manifest.label.cell) }))
    }

    async fn restore_manifest(
        &mut self,
        session: &mut Session,
        life: &Life,
        store: &Arc<Store>,
        manifest: &Manifest,
        report: &mut RestoreReport,
    ) -> Result<(), End> {
        (session.keeper.label.cell, session.keeper.label.head) = (manifest.label.cell, manifest.label.head);
        self.desk.set_execution_count(self.desk.execution_count().max(manifest.label.cell));
        let surroundings = std::slice::from_ref(&manifest.surroundings);
        match self.send_stored(session, life, SURROUNDINGS, StateStep::Enter, store, surroundings).await? {
            Ok(done) => report.failed.extend(done.failed),
            Err(miss) => report.failed.push(Loss { name: SURROUNDINGS.into(), reason: miss.reason }),
        }

        let misses = self.load_units(session, life, store, loading_order(manifest.units.iter().collect())).await?;
        for unit in &manifest.units {
            match misses.get(&unit.id) {
                Some(miss) => report.failed.extend(unit.losses(&miss.reason)),
                None => report.restored.extend(unit.names().cloned()),
            }
        }
        session
            .keeper
            .carry_forward(&manifest.units, |unit| misses.get(&unit.id).is_some_and(|miss| miss.may_load_later));
        report.failed.extend(manifest.skipped.iter().cloned());
        self.finish_loading(session, life).await
    }

    pub(super) async fn finish_loading(&mut self, session: &mut Session, life: &Life) -> Result<(), End> {
        self.send(session, life, "<imports>", StateStep::Finish, &[], stream::empty()).await.map(drop)
    }

    /// Gives the units that could not be loaded, by id.
    pub(super) async fn load_units(
        &mut self,
        session: &mut Session,
        life: &Life,
        store: &Arc<Store>,
        mut units: Vec<&Unit>,
    ) -> Result<HashMap<String, Miss>, End> {
        let mut misses: HashMap<String, Miss> = HashMap::new();
        loop {
            for unit in &units {
                misses.remove(&unit.id);
                let miss = match unit.needs.iter().find_map(|(member, id)| Some((member, misses.get(id)?))) {
                    Some((member, miss)) => Some(Miss { reason: holds(member, &miss.reason), ..miss.clone() }),
                    None => self
                        .send_stored(
                            session,
                            life,
                            &unit.form,
                            StateStep::Load { unit: (*unit).into() },
                            store,
                            &unit.blobs,
                        )
                        .await?
                        .err(),
                };
                misses.extend(miss.map(|miss| (unit.id.clone(), miss)));
            }
            // A `__setstate__` of the cells may have wanted a global that has been loaded since.
            let wanted_a_name: HashSet<_> =
                misses.iter().filter(|(_, miss)| miss.reason.contains("NameError")).map(|(id, _)| id).collect();
            let tried = units.len();
            units.retain(|unit| wanted_a_name.contains(&unit.id));
            if units.len() == tried || units.is_empty() {
                return Ok(misses);
            }
        }
    }

    async fn import_legacy(
        &mut self,
        session: &mut Session,
        life: &Life,
        report: &mut RestoreReport,
    ) -> Result<(), End> {
        let path = report.path.join(LEGACY_FILE);
        let content = blocking(move || std::fs::read(path)).await;
        let size = content.as_ref().map_or(1, |content| content.len() as u64);
        let chunks: Box<dyn Iterator<Item = _> + Send> = match &content {
            Ok(content) => Box::new(content.chunks(1 << 20).map(|chunk| Ok(chunk.to_vec()))),
            Err(error) => Box::new(std::iter::once(Err(error.kind().into()))),
        };
        match self.send(session, life, LEGACY_FILE, StateStep::Legacy, &[size], stream::iter(chunks)).await? {
            Ok(done) => (report.restored, report.failed) = (done.restored, done.failed),
            Err(miss) => report.failed.push(Loss { name: LEGACY_FILE.into(), reason: miss.reason }),
        }
        // A snapshot of our own is what keeps it from being imported again.
        session.has_run_cells = !report.restored.is_empty();
        Ok(())
    }

    async fn send_stored(
        &mut self,
        session: &mut Session,
        life: &Life,
        key: &str,
        step: StateStep<'_>,
        store: &Arc<Store>,
        blobs: &[Blob],
    ) -> Result<Result<Done, Miss>, End> {
        let sizes: Vec<_> = blobs.iter().map(|blob| blob.bytes).collect();
        let names: Vec<_> = blobs.iter().flat_map(|blob| blob.chunks.clone()).collect();
        let store = store.clone();
        let read = move |name: String| {
            let store = store.clone();
            blocking(move || store.chunks.get(&name))
        };
        self.send(session, life, key, step, &sizes, stream::iter(names).map(read).buffered(CHUNKS_IN_FLIGHT)).await
    }

    /// A step that runs the user's code, which may hang or crash. `key` names it in `poisoned`.
    async fn send(
        &mut self,
        session: &mut Session,
        life: &Life,
        key: &str,
        step: StateStep<'_>,
        blobs: &[u64],
        mut chunks: impl Stream<Item = io::Result<Vec<u8>>> + Unpin,
    ) -> Result<Result<Done, Miss>, End> {
        let retry = |reason: &str| Miss { reason: reason.into(), may_load_later: true };
        if let Some(reason) = self.poisoned.get(key) {
            return Ok(Err(retry(reason)));
        }
        let patience_ms = LOAD_WAIT_MS + blobs.iter().sum::<u64>() / SLOWEST_BYTES_PER_MS;
        let limits =
            Limits { timeout_ms: Some(patience_ms), kill_after_ms: Some(KILL_AFTER_MS), max_output_chars: None };
        session.settle().await?;
        session.begin(self.new_active(&limits), &Task::State { step, blobs }, false, "");
        let mut unread = None;
        while unread.is_none()
            && let Some(chunk) = chunks.next().await
        {
            // An empty chunk tells the kernel to give the unit up.
            let content = chunk.map_err(|error| unread = Some(error)).unwrap_or_default();
            if clock::timeout(Duration::from_millis(patience_ms), session.send_chunk(content)).await.is_none() {
                return Err(End::Escalated);
            }
        }
        if let Err(end) = self.drive(session, life, None).await {
            if end == End::Died {
                // The supervisor says whether it was for memory.
                session.wait_for_exit(Self::EXIT_WAIT).await;
            }
            let cause = match end {
                End::Escalated => "hangs",
                _ if session.killed_for.is_some() => "passes the memory limit",
                _ => "crashes Python",
            };
            self.poisoned.extend((end != End::Killed).then(|| (key.into(), format!("loading it {cause}"))));
            return Err(end);
        }
        let done = session.finish_step().unwrap_or_default();
        Ok(match (unread, &done.failure) {
            (Some(error), _) if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::NotFound) => {
                Err(Miss { reason: format!("its saved data is damaged: {error}"), may_load_later: false })
            }
            (Some(error), _) => Err(retry(&format!("its saved data cannot be read: {error}"))),
            (None, Some(reason)) => {
                self.poisoned.extend((reason == "loading it hangs").then(|| (key.into(), reason.clone())));
                Err(retry(reason))
            }
            (None, None) => Ok(done),
        })
    }
}

/// Names only the first cause, however long the chain.
fn holds(member: &str, reason: &str) -> String {
    if reason.starts_with("it holds `") {
        reason.into()
    } else {
        format!("it holds `{member}`, which was not restored ({reason})")
    }
}
