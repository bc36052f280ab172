//! Runs one save at a time beside the cells, and knows how long the present state's may be put off.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{debug, warn};

use super::assembly::Received;
use super::culprits::Culprits;
use super::entry::Entry;
use super::history::History;
use super::in_kernel::KernelSave;
use super::options::{DEFAULT_DEBOUNCE, StateOptions};
use super::plan::carry;
use super::saver::{SUSPECT_REST, Saver, Source};
use crate::runtime::blocking;
use crate::session::SaveOrder;
use crate::store::{Manifest, Serial, Store, Unit};
use crate::types::Loss;

/// Cells that keep coming put a save off by at most this many times `debounceMs`.
const LONGEST_DELAY: u32 = 10;
/// With a history, the delay is only there to let a burst of cells pass.
const LONGEST_DEBOUNCE_WITH_HISTORY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Priority {
    /// It gives way to the cells' processes, and to any other save.
    Idle,
    Normal,
    /// Somebody waits for it, so values that have hung before get another try.
    Awaited,
}

/// The cause of a failure is a phrase.
pub type SaveOutcome = Result<Received, String>;

struct Job {
    task: AbortOnDropHandle<(Saver, SaveOutcome)>,
    cancelled: CancellationToken,
    priority: Priority,
    source: Option<Source>,
    /// Taken from [`SaveScheduler::unsaved_since`], and put back if the job is cancelled.
    unsaved_since: Option<Instant>,
    /// Absent if the job only describes the variables.
    entry: Option<Entry>,
}

pub struct SaveScheduler {
    options: StateOptions,
    /// A job takes it, and gives it back.
    saver: Saver,
    job: Option<Job>,
    /// When the oldest change was made that no save has begun on.
    unsaved_since: Option<Instant>,
    last_change: Instant,
    was_cancelled: bool,
    last_cell_ended: Instant,
    /// When the last save from a copy ended, if the kernel itself might have done better.
    copy_fell_short: Option<Instant>,
    /// The variables that have been skipped for their size, and those of them that nobody has been told of.
    too_large: HashSet<String>,
    unreported: Vec<Loss>,
}

impl SaveScheduler {
    pub fn new(options: StateOptions) -> Self {
        Self {
            options,
            saver: Saver::default(),
            job: None,
            unsaved_since: None,
            last_change: Instant::now(),
            was_cancelled: false,
            last_cell_ended: Instant::now(),
            copy_fell_short: None,
            too_large: HashSet::new(),
            unreported: Vec::new(),
        }
    }

    /// Forgets all that was known of the last kernel's values, but for the culprits. No save may be running.
    pub fn reset(&mut self) {
        self.saver.culprits = std::mem::replace(self, Self::new(self.options.clone())).saver.culprits;
    }

    /// No save may be running.
    pub fn culprits(&mut self) -> &mut Culprits {
        &mut self.saver.culprits
    }

    /// The running job, if its pickles come from the kernel itself.
    pub fn in_kernel(&self) -> Option<&Arc<KernelSave>> {
        match &self.job.as_ref()?.source {
            Some(Source::Kernel(save)) => Some(save),
            _ => None,
        }
    }

    /// Whether the kernel may drop a save in the background for a request, rather than keep that waiting.
    pub fn may_give_way(&self) -> bool {
        let is_overdue = self.unsaved_since.is_some_and(|at| at.elapsed() >= self.options.debounce() * LONGEST_DELAY);
        self.options.history.is_none() && !self.copies_fall_short() && !is_overdue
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
        self.last_change = Instant::now();
        self.unsaved_since.get_or_insert(self.last_change);
    }

    pub fn last_change(&self) -> Instant {
        self.last_change
    }

    /// Whether a save of this priority could start now, or by cancelling the running one.
    pub fn would_give_way_to(&self, priority: Priority) -> bool {
        self.job.as_ref().is_none_or(|job| job.priority == Priority::Idle && priority != Priority::Idle)
    }

    /// Whether the last job failed only because it was cancelled.
    pub fn was_cancelled(&self) -> bool {
        self.was_cancelled
    }

    pub fn is_saving(&self) -> bool {
        self.job.is_some()
    }

    /// Whether the running job reads from the kernel itself, or is of use only to it.
    pub fn needs_kernel(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.priority == Priority::Awaited)
    }

    /// When the present state should be saved.
    pub fn due(&self) -> Instant {
        let debounce = self.options.debounce();
        let (quiet, longest) = match self.options.history {
            Some(_) => (debounce.min(LONGEST_DEBOUNCE_WITH_HISTORY), debounce.min(DEFAULT_DEBOUNCE) * LONGEST_DELAY),
            None => (debounce, debounce * LONGEST_DELAY),
        };
        (self.last_change + quiet).min(self.unsaved_since.unwrap_or(self.last_change) + longest)
    }

    /// Saves `entry` from `source`, or else from what it holds. No save may be running.
    pub fn start(
        &mut self,
        entry: &Entry,
        source: Option<Source>,
        history: &History,
        store: &Arc<Store>,
        priority: Priority,
    ) {
        let (label, store, in_use) = (entry.label.clone(), store.clone(), history.snapshots_in_use());
        let (snapshot, options) = (entry.contents.snapshot.clone(), self.options.clone());
        let source = source.or_else(|| entry.contents.copy.clone().filter(|_| snapshot.is_none()).map(Source::Copy));
        let (mut saver, cancelled) = self.lend_saver();
        // Not for the kernel itself, where a value that crashes would take everything with it.
        if matches!(source, Some(Source::Copy(_))) {
            saver.forgive(self.last_cell_ended, priority == Priority::Awaited);
        }
        saver.is_idle = priority == Priority::Idle;
        let unsaved_since = self.unsaved_since.take_if(|_| label.serial == history.present().serial);
        debug!(serial = label.serial, cell = label.cell, ?priority, "saving");
        let pickler = source.clone();
        let task = tokio::spawn(async move {
            let received = match (pickler, snapshot) {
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
        self.job = Some(Job {
            task: AbortOnDropHandle::new(task),
            cancelled,
            priority,
            source,
            unsaved_since,
            entry: Some(entry.clone()),
        });
    }

    /// Like a save of these variables, but it stores nothing. No save may be running.
    pub fn start_describing(&mut self, source: Source, names: Vec<String>) {
        let pickler = source.clone();
        let ((mut saver, cancelled), options) = (self.lend_saver(), self.options.clone());
        let task = tokio::spawn(async move {
            let received = saver.receive(&pickler, &options, Some(names), None).await;
            (saver, received)
        });
        self.job = Some(Job {
            task: AbortOnDropHandle::new(task),
            cancelled,
            priority: Priority::Awaited,
            source: Some(source),
            unsaved_since: None,
            entry: None,
        });
    }

    fn lend_saver(&mut self) -> (Saver, CancellationToken) {
        let (mut saver, cancelled) = (std::mem::take(&mut self.saver), CancellationToken::new());
        (saver.cancelled, saver.is_idle) = (cancelled.clone(), false);
        (saver, cancelled)
    }

    /// What the kernel must be asked, if it is to be the next job's source.
    pub fn order_for_kernel(&self, only: Option<Vec<String>>) -> SaveOrder {
        self.saver.order(None, &self.options, only)
    }

    /// Whether the kernel itself should save, since a recent copy could not save all that the kernel might.
    pub fn copies_fall_short(&self) -> bool {
        self.copy_fell_short.is_some_and(|at| at.elapsed() < SUSPECT_REST)
    }

    pub fn take_too_large(&mut self) -> Vec<Loss> {
        std::mem::take(&mut self.unreported)
    }

    /// The state that the running job saves.
    pub fn saving(&self) -> Option<Serial> {
        Some(self.job.as_ref()?.entry.as_ref()?.label.serial)
    }

    /// Waits for the running job, if there is one. Cancel safe.
    pub async fn finish(&mut self, history: &mut History) -> Option<SaveOutcome> {
        let (saver, outcome) = (&mut self.job.as_mut()?.task).await.expect("saving does not panic");
        self.saver = saver;
        let job = self.job.take()?;
        self.was_cancelled = outcome.is_err() && job.cancelled.is_cancelled();
        if self.was_cancelled {
            self.unsaved_since = job.unsaved_since.or(self.unsaved_since);
        } else if matches!(job.source, Some(Source::Copy(_))) {
            self.copy_fell_short = self.saver.kernel_may_do_better(&outcome).then(Instant::now);
        }
        if let Some(entry) = job.entry.filter(|_| !self.was_cancelled) {
            let too_large = outcome.iter().flat_map(|received| &received.too_large);
            self.unreported.extend(too_large.filter(|loss| self.too_large.insert(loss.name.clone())).cloned());
            let serial = entry.label.serial;
            match &outcome {
                Ok(it) => {
                    debug!(serial, bytes_written = it.bytes_written, skipped = it.manifest.skipped.len(), "saved")
                }
                // The cause may quote one of the cells' exceptions, so it goes to the caller and not here.
                Err(_) => warn!(serial, "a save failed"),
            }
            history.note_save(&entry, outcome.as_ref().map(|it| Arc::new(it.manifest.clone())).map_err(Clone::clone));
        }
        Some(outcome)
    }
}
