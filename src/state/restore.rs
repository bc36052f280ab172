//! Loads a snapshot into a kernel, unit by unit.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use tracing::{debug, warn};

use super::plan::loading_order;
use crate::events::RestoreReport;
use crate::runtime::{blocking, clock};
use crate::session::{Done, End, FailureKind, Limits, Session, StateStep, Task};
use crate::store::{Blob, Manifest, Store, Unit};
use crate::types::Loss;

/// Loading may have a large library to import. A large unit gets more.
const LOAD_WAIT_MS: u64 = 20_000;
const SLOWEST_BYTES_PER_MS: u64 = 10_000;
const KILL_AFTER_MS: u64 = 2000;
const CHUNKS_IN_FLIGHT: usize = 4;
const LEGACY_FILE: &str = "kernel-state.dill";
const SURROUNDINGS: &str = "<surroundings>";
const SETTINGS: &str = "<settings>";

/// What a step could not bring back, unless it ended the kernel.
type Losses = Result<Vec<Loss>, End>;

/// What a new kernel got from the store.
#[derive(Default)]
pub struct Restored {
    pub report: RestoreReport,
    /// The last cell that had finished when the snapshot was taken.
    pub cell: u64,
    /// See [`to_carry`].
    pub(super) carried: Vec<Unit>,
    /// Whether it came from another harness's file.
    pub(super) is_imported: bool,
}

impl Restored {
    pub(super) fn new(report: RestoreReport, cell: u64) -> Self {
        Self { report, cell, ..Self::default() }
    }
}

/// Why a unit was not loaded.
#[derive(Clone, Default)]
pub(super) struct Miss {
    cause: String,
    /// The variable that it holds, if the cause is really that one's. Only the first of a chain is named.
    holds: Option<String>,
    /// Its saved data is lost, so no later start could load it either.
    is_final: bool,
    /// It raised `NameError`, perhaps for a variable that comes after it.
    wants_name: bool,
    /// It may fit once the value that it is to replace is gone.
    pub wants_memory: bool,
}

impl fmt::Display for Miss {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.holds {
            Some(member) => write!(formatter, "it holds `{member}`, which was not restored ({})", self.cause),
            None => formatter.write_str(&self.cause),
        }
    }
}

/// What later snapshots must keep of `units`: those that `failed` to load, and the others without their names, in case
/// one of those needs them.
pub(super) fn to_carry(units: &[Unit], failed: impl Fn(&Unit) -> bool) -> Vec<Unit> {
    let unnamed = |unit: &Unit| unit.members.keys().map(|member| (member.clone(), Vec::new())).collect();
    let carried =
        |unit: &Unit| if failed(unit) { unit.clone() } else { Unit { members: unnamed(unit), ..unit.clone() } };
    units.iter().map(carried).collect()
}

#[derive(Default)]
pub(super) struct Loader {
    /// Why each of these steps hung or ended a kernel: units by form, and the others by name. They are not tried again.
    pub poisoned: HashMap<String, String>,
    /// Whether a cell has finished since the last restore.
    pub has_run_cell: bool,
}

impl Loader {
    pub async fn restore(
        &mut self,
        session: &mut Session,
        store: &Arc<Store>,
        snapshot: Option<&Manifest>,
    ) -> Result<Option<Restored>, End> {
        let mut restored = Restored::default();
        restored.report.path = store.path.clone();
        restored.report.failed.extend(store.set_aside.as_ref().map(|aside| Loss {
            name: "<snapshot>".into(),
            reason: format!("the latest manifest is damaged; its files were moved to {}", aside.display()),
        }));
        match snapshot {
            Some(manifest) => self.restore_manifest(session, store, manifest, &mut restored).await?,
            None if store.set_aside.is_some() => {}
            None if store.path.join(LEGACY_FILE).exists() => {
                self.import_legacy(session, &mut restored.report).await?;
                restored.is_imported = !restored.report.restored.is_empty();
            }
            None => return Ok(None),
        }
        let RestoreReport { restored: names, failed, .. } = &mut restored.report;
        names.sort();
        failed.sort_by(|one, other| one.name.cmp(&other.name));
        debug!(cell = restored.cell, restored = names.len(), failed = failed.len(), "restored a snapshot");
        Ok(Some(restored))
    }

    async fn restore_manifest(
        &mut self,
        session: &mut Session,
        store: &Arc<Store>,
        manifest: &Manifest,
        Restored { report, cell, carried, .. }: &mut Restored,
    ) -> Result<(), End> {
        *cell = manifest.label.cell;
        // All else that this snapshot has was in a working kernel, so a cell has loaded it successfully since.
        if std::mem::take(&mut self.has_run_cell) {
            let carried: HashSet<_> = manifest.units.iter().filter(|unit| unit.carried).map(|it| &it.form).collect();
            self.poisoned.retain(|key, _| carried.contains(key));
        }
        report.failed.extend(self.enter(session, store, manifest).await?);
        let misses = self.load_units(session, store, loading_order(manifest.units.iter().collect())).await?;
        for unit in &manifest.units {
            match misses.get(&unit.id) {
                Some(miss) => report.failed.extend(unit.losses(&miss.to_string())),
                None => report.restored.extend(unit.names().cloned()),
            }
        }
        *carried = to_carry(&manifest.units, |unit| misses.get(&unit.id).is_some_and(|miss| !miss.is_final));
        report.failed.extend(manifest.skipped.iter().cloned());
        report.failed.extend(self.finish(session).await?);
        Ok(())
    }

    /// Begins a restore with the working directory, the packages and the like. Gives what could not be had.
    pub async fn enter(&mut self, session: &mut Session, store: &Arc<Store>, manifest: &Manifest) -> Losses {
        self.send_surroundings(session, SURROUNDINGS, StateStep::Enter, store, manifest).await
    }

    /// For an undo: puts back the working directory, the settings and the like. Gives what could not be.
    pub async fn revert(&mut self, session: &mut Session, store: &Arc<Store>, manifest: &Manifest) -> Losses {
        self.send_surroundings(session, SETTINGS, StateStep::Revert, store, manifest).await
    }

    async fn send_surroundings(
        &mut self,
        session: &mut Session,
        key: &str,
        step: StateStep<'_>,
        store: &Arc<Store>,
        manifest: &Manifest,
    ) -> Losses {
        let surroundings = std::slice::from_ref(&manifest.surroundings);
        Ok(losses(key, self.send_stored(session, key, step, store, surroundings).await?))
    }

    /// Ends a restore or an undo with the imports, the settings and the random state. Gives what is still missing.
    pub async fn finish(&mut self, session: &mut Session) -> Losses {
        let listed = self.send(session, SETTINGS, StateStep::ListImports, &[], stream::empty()).await?;
        let mut failed = Vec::new();
        for module in listed.map(|done| done.modules).unwrap_or_default() {
            let (name, step) = (format!("<import {module}>"), StateStep::ImportAgain { module: &module });
            failed.extend(losses(&name, self.send(session, &name, step, &[], stream::empty()).await?));
        }
        failed.extend(losses(SETTINGS, self.send(session, SETTINGS, StateStep::Finish, &[], stream::empty()).await?));
        Ok(failed)
    }

    /// Gives the units that could not be loaded, by id.
    pub async fn load_units(
        &mut self,
        session: &mut Session,
        store: &Arc<Store>,
        mut units: Vec<&Unit>,
    ) -> Result<HashMap<String, Miss>, End> {
        let mut misses: HashMap<String, Miss> = HashMap::new();
        loop {
            for unit in &units {
                misses.remove(&unit.id);
                let miss = match unit.needs.iter().find_map(|(member, id)| Some((member, misses.get(id)?))) {
                    Some((member, miss)) => {
                        Some(Miss { holds: miss.holds.clone().or_else(|| Some(member.clone())), ..miss.clone() })
                    }
                    None => self
                        .send_stored(session, &unit.form, StateStep::Load { unit: (*unit).into() }, store, &unit.blobs)
                        .await?
                        .err(),
                };
                misses.extend(miss.map(|miss| (unit.id.clone(), miss)));
            }
            // A `__setstate__` of the cells may have wanted a global that has been loaded since.
            let wanted_a_name: HashSet<_> =
                misses.iter().filter(|(_, miss)| miss.wants_name).map(|(id, _)| id).collect();
            let tried = units.len();
            units.retain(|unit| wanted_a_name.contains(&unit.id));
            if units.len() == tried || units.is_empty() {
                return Ok(misses);
            }
        }
    }

    async fn import_legacy(&mut self, session: &mut Session, report: &mut RestoreReport) -> Result<(), End> {
        let path = report.path.join(LEGACY_FILE);
        let content = blocking(move || std::fs::read(path)).await;
        let size = content.as_ref().map_or(1, |content| content.len() as u64);
        let chunks: Box<dyn Iterator<Item = _> + Send> = match &content {
            Ok(content) => Box::new(content.chunks(1 << 20).map(|chunk| Ok(chunk.to_vec()))),
            Err(error) => Box::new(std::iter::once(Err(error.kind().into()))),
        };
        match self.send(session, LEGACY_FILE, StateStep::Legacy, &[size], stream::iter(chunks)).await? {
            Ok(done) => (report.restored, report.failed) = (done.restored, done.failed),
            Err(miss) => report.failed.push(Loss { name: LEGACY_FILE.into(), reason: miss.to_string() }),
        }
        Ok(())
    }

    async fn send_stored(
        &mut self,
        session: &mut Session,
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
        self.send(session, key, step, &sizes, stream::iter(names).map(read).buffered(CHUNKS_IN_FLIGHT)).await
    }

    /// A step that runs the user's code, which may hang or crash. `key` names it in `poisoned`.
    async fn send(
        &mut self,
        session: &mut Session,
        key: &str,
        step: StateStep<'_>,
        blobs: &[u64],
        mut chunks: impl Stream<Item = io::Result<Vec<u8>>> + Unpin,
    ) -> Result<Result<Done, Miss>, End> {
        if let Some(reason) = self.poisoned.get(key) {
            return Ok(Err(miss(reason.clone())));
        }
        let patience_ms = LOAD_WAIT_MS + blobs.iter().sum::<u64>() / SLOWEST_BYTES_PER_MS;
        let limits = Limits { timeout_ms: Some(patience_ms), kill_after_ms: Some(KILL_AFTER_MS), ..Limits::default() };
        session.await_interrupts().await?;
        session.begin(session.new_request(&limits), &Task::State { step, blobs }, false, "");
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
        if let Err(end) = session.follow().await {
            if end == End::Died {
                // The supervisor's report says whether it was killed for its memory.
                session.wait_for_exit().await;
            }
            let cause = match end {
                End::Escalated => "hangs",
                _ if session.killed_for.is_some() => "passes the memory limit",
                _ => "crashes Python",
            };
            self.poison(key, cause);
            return Err(end);
        }
        let done = session.finish_step().unwrap_or_default().done;
        Ok(match (unread, done.failure.clone()) {
            (Some(error), _) if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::NotFound) => {
                Err(Miss { is_final: true, ..miss(format!("its saved data is damaged: {error}")) })
            }
            (Some(error), _) => Err(miss(format!("its saved data cannot be read: {error}"))),
            (None, Some(_)) if done.failure_kind == Some(FailureKind::Interrupted) => Err(self.poison(key, "hangs")),
            (None, Some(cause)) => {
                let is = |kind| done.failure_kind == Some(kind);
                Err(Miss {
                    wants_name: is(FailureKind::NameError),
                    wants_memory: is(FailureKind::MemoryError),
                    ..miss(cause)
                })
            }
            (None, None) => Ok(done),
        })
    }

    fn poison(&mut self, key: &str, effect: &str) -> Miss {
        warn!(effect, "a saved value will not be loaded again");
        let cause = format!("loading it {effect}");
        self.poisoned.insert(key.into(), cause.clone());
        miss(cause)
    }
}

/// What a step has named as lost, or the step itself if it failed.
fn losses(step: &str, outcome: Result<Done, Miss>) -> Vec<Loss> {
    outcome.map_or_else(|miss| vec![Loss { name: step.into(), reason: miss.to_string() }], |done| done.failed)
}

fn miss(cause: String) -> Miss {
    Miss { cause, ..Miss::default() }
}
