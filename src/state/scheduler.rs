//! Decides which state is saved when, and runs one save at a time beside the cells.

use std::sync::Arc;
use std::time::Instant;

use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{debug, warn};

use super::assembly::Received;
use super::history::{Entry, History};
use super::options::StateOptions;
use super::plan::carry;
use super::saver::{Saver, Source};
use crate::runtime::blocking;
use crate::session::SaveOrder;
use crate::store::{Manifest, Store, Unit};

/// How many states may wait to be saved before the next cell waits too.
const MAX_WAITING: usize = 2;
/// Cells that keep coming put a save off by at most this many times `debounceMs`.
const LONGEST_DELAY: u32 = 10;

/// The cause of a failure is a phrase.
pub type SaveOutcome = Result<Received, String>;

struct Job {
    task: AbortOnDropHandle<(Saver, SaveOutcome)>,
    cancelled: CancellationToken,
    /// Absent if the job only describes the variables.
    entry: Option<Entry>,
}

pub struct SaveScheduler {
    options: StateOptions,
    /// A job takes it, and gives it back.
    saver: Saver,
    job: Option<Job>,
    /// When the oldest and the newest change were made that no save has begun on.
    changes: Option<(Instant, Instant)>,
    last_cell_ended: Instant,
}

impl SaveScheduler {
    pub fn new(options: StateOptions) -> Self {
        Self { options, saver: Saver::default(), job: None, changes: None, last_cell_ended: Instant::now() }
    }

    /// Forgets all that was known of the last kernel's values. No save may be running.
    pub fn reset(&mut self) {
        *self = Self::new(self.options.clone());
    }

    /// Makes the running job fail soon, unless it has all its pickles. It must still be finished.
    pub fn cancel(&self) {
        self.job.iter().for_each(|job| job.cancelled.cancel());
    }

    /// Has later snapshots keep these units, which are not in the kernel.
    pub fn carry(&mut self, units: Vec<Unit>) {
        self.saver.carried = units;
    }

    pub fn note_cell(&mut self) {
        self.last_cell_ended = Instant::now();
        self.note_change();
    }

    pub fn note_change(&mut self) {
        let now = Instant::now();
        self.changes = Some((self.changes.map_or(now, |(oldest, _)| oldest), now));
    }

    pub fn is_saving(&self) -> bool {
        self.job.is_some()
    }

    /// Whether the running save is the kernel's own work, which ends with it.
    pub fn needs_kernel(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.entry.as_ref().is_none_or(|entry| entry.contents.is_empty()))
    }

    fn unsaved<'a>(&self, history: &'a History) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let (is_kept, has_history) = (self.options.is_kept(), self.options.history.is_some());
        let is_wanted =
            move |entry: &&Entry| has_history || (is_kept && entry.label.serial == history.present().serial);
        history.entries().filter(is_wanted).filter(|entry| !entry.is_stored() && entry.failure.is_none())
    }

    pub fn has_room(&self, history: &History) -> bool {
        self.unsaved(history).filter(|entry| !entry.contents.is_empty()).count() <= MAX_WAITING
    }

    /// When the next save should begin.
    fn due(&self) -> Instant {
        let debounce = self.options.debounce();
        let debounced = self.changes.map(|(oldest, newest)| (oldest + debounce * LONGEST_DELAY).min(newest + debounce));
        debounced.filter(|_| self.options.history.is_none()).unwrap_or(self.last_cell_ended)
    }

    /// When [`Self::start_next`] should be called.
    pub fn next_due(&self, history: &History) -> Option<Instant> {
        self.unsaved(history).any(|entry| !entry.contents.is_empty()).then(|| self.due())
    }

    /// When the kernel itself should save the present state, of which there is no frozen copy.
    pub fn due_in_kernel(&self, history: &History) -> Option<Instant> {
        let is_owed = |entry: &Entry| entry.label.serial == history.present().serial && entry.contents.is_empty();
        self.unsaved(history).any(is_owed).then(|| self.due())
    }

    /// Says whether there was anything to save. No save may be running.
    pub fn start_next(&mut self, history: &History, store: &Arc<Store>) -> bool {
        let next = self.unsaved(history).find(|entry| !entry.contents.is_empty());
        next.map(|entry| self.start(entry, None, history, store, false)).is_some()
    }

    /// Saves `entry` from `source`, or else from what it holds. No save may be running.
    pub fn start(
        &mut self,
        entry: &Entry,
        source: Option<Source>,
        history: &History,
        store: &Arc<Store>,
        is_awaited: bool,
    ) {
        let (label, store, in_use) = (entry.label.clone(), store.clone(), history.snapshots_in_use());
        let (snapshot, options) = (entry.contents.snapshot.clone(), self.options.clone());
        let source = source.or_else(|| entry.contents.copy.clone().filter(|_| snapshot.is_none()).map(Source::Copy));
        let (mut saver, cancelled) = self.lend_saver();
        // Not for the kernel itself, where a value that crashes would take everything with it.
        if matches!(source, Some(Source::Copy(_))) {
            saver.forgive(self.last_cell_ended, is_awaited);
        }
        self.changes.take_if(|_| label.serial == history.present().serial);
        debug!(serial = label.serial, cell = label.cell, is_awaited, "saving");
        let task = tokio::spawn(async move {
            let received = match (source, snapshot) {
                (Some(source), _) => {
                    let mut received = saver.receive(&source, &options, None, Some(&store)).await;
                    received.iter_mut().for_each(|received| carry(&mut saver.carried, &mut received.manifest));
                    received
                }
                (None, Some(snapshot)) => Ok(Received { manifest: Manifest::clone(&snapshot), ..Received::default() }),
                (None, None) => Err("it is no longer held".into()),
            };
            let commit = move || {
                let committed = received.and_then(|mut received| {
                    received.manifest.label = label;
                    received.bytes_written +=
                        store.commit(received.manifest.clone()).map_err(|error| error.to_string())?;
                    Ok(received)
                });
                store.collect(&in_use);
                committed
            };
            (saver, blocking(commit).await)
        });
        self.job = Some(Job { task: AbortOnDropHandle::new(task), cancelled, entry: Some(entry.clone()) });
    }

    /// Like a save of these variables, but it stores nothing. No save may be running.
    pub fn start_describing(&mut self, source: Source, names: Vec<String>) {
        let ((mut saver, cancelled), options) = (self.lend_saver(), self.options.clone());
        let task = tokio::spawn(async move {
            let received = saver.receive(&source, &options, Some(names), None).await;
            (saver, received)
        });
        self.job = Some(Job { task: AbortOnDropHandle::new(task), cancelled, entry: None });
    }

    fn lend_saver(&mut self) -> (Saver, CancellationToken) {
        let (mut saver, cancelled) = (std::mem::take(&mut self.saver), CancellationToken::new());
        saver.cancelled = cancelled.clone();
        (saver, cancelled)
    }

    /// What the kernel must be asked, if it is to be the next job's source.
    pub fn order_for_kernel(&self, only: Option<Vec<String>>) -> SaveOrder {
        self.saver.order(false, &self.options, only)
    }

    /// Whether the kernel itself might save something that a frozen copy has skipped.
    pub fn kernel_may_do_better(&self, saved: &Manifest) -> bool {
        self.saver.kernel_may_do_better(&saved.skipped)
    }

    /// Waits for the running job, if there is one. Cancel safe.
    pub async fn finish(&mut self, history: &mut History) -> Option<SaveOutcome> {
        let (saver, outcome) = (&mut self.job.as_mut()?.task).await.expect("saving does not panic");
        self.saver = saver;
        if let Some(entry) = self.job.take()?.entry {
            let serial = entry.label.serial;
            match &outcome {
                Ok(it) => {
                    debug!(serial, bytes_written = it.bytes_written, skipped = it.manifest.skipped.len(), "saved")
                }
                // The cause may quote one of the cells' exceptions, so it goes to the caller and not here.
                Err(_) => warn!(serial, "a save failed"),
            }
            history.note_save(&entry, outcome.as_ref().map(|it| Arc::new(it.manifest.clone())).map_err(Clone::clone));
            // The present state's copy is its only record until it is saved, and gets another try if the kernel dies.
            let present = history.present().serial;
            history.end_copies(|it| {
                it.contents.snapshot.is_some() || (it.failure.is_some() && it.label.serial != present)
            });
        }
        Some(outcome)
    }
}
