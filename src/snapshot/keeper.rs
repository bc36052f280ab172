//! Decides which of a kernel's frozen copies are saved, and when. One save runs at a time, beside the cells.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use serde::Serialize;
use tokio_util::task::AbortOnDropHandle;

use super::assembly::Received;
use super::manifest::{Checkpoint, Label, Loss, Manifest, Serial, Unit};
use super::options::StateOptions;
use super::plan::carry;
use super::saver::{Order, Saver, Source};
use super::store::Store;
use crate::kernel::CellStatus;
use crate::runtime::{blocking, sleep_until};
use crate::sys::Socket;

/// How many copies may wait for their turn before the next cell does.
const MAX_WAITING: usize = 2;
/// Cells that keep coming put a save off by at most this many times `debounceMs`.
const LONGEST_DELAY: u32 = 10;
const MAX_CODE_BYTES: usize = 1 << 20;

/// What `snapshotState()` gives.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Saved {
    pub saved: Vec<String>,
    pub skipped: Vec<Loss>,
    pub bytes: u64,
    pub bytes_written: u64,
    pub path: PathBuf,
    #[serde(skip)]
    pub oversized: Vec<String>,
    #[serde(skip)]
    pub manifest: Manifest,
}

/// A state that has yet to be saved.
struct Unsaved {
    /// Without a copy, the kernel itself must save it before its next cell.
    copy: Option<u32>,
    label: Label,
    due: Option<Instant>,
    /// Whether it is saved even if a newer state comes.
    is_history: bool,
}

struct Job {
    task: AbortOnDropHandle<(Saver, Result<Saved, String>)>,
    state: Unsaved,
    is_awaited: bool,
}

pub struct Keeper {
    options: StateOptions,
    pub store: Option<Arc<Store>>,
    /// Absent while a job has it.
    saver: Option<Saver>,
    job: Option<Job>,
    waiting: VecDeque<Unsaved>,
    unsaved_since: Option<Instant>,
    last_cell_ended: Instant,
    /// Of the present state.
    pub label: Label,
    /// A state that a cell may be rolled back to.
    pinned: Option<Serial>,
    /// The outcome of the last job that was awaited.
    pub outcome: Option<Result<Saved, String>>,
    /// Why the last save in the background failed, until a cell has told of it.
    pub trouble: Option<String>,
    /// Copies for the supervisor to kill.
    pub discarded: Vec<u32>,
}

impl Keeper {
    pub fn new(socket: Socket, options: &StateOptions) -> Self {
        Self {
            options: options.clone(),
            store: None,
            saver: Some(Saver::new(socket, options.clone())),
            job: None,
            waiting: VecDeque::new(),
            unsaved_since: None,
            last_cell_ended: Instant::now(),
            label: Label::default(),
            pinned: None,
            outcome: None,
            trouble: None,
            discarded: Vec::new(),
        }
    }

    /// New snapshots are numbered after those that the store has.
    pub fn attach(&mut self, store: Arc<Store>) {
        self.label.serial = self.label.serial.max(store.latest().map_or(0, |latest| latest.label.serial));
        self.store = Some(store);
    }

    /// Has later snapshots keep those of `units` that `failed`. The others come along unnamed, in case they are needed.
    pub fn carry_forward(&mut self, units: &[Unit], failed: impl Fn(&Unit) -> bool) {
        let unnamed = |unit: &Unit| unit.members.keys().map(|member| (member.clone(), Vec::new())).collect();
        let carried =
            |unit: &Unit| if failed(unit) { unit.clone() } else { Unit { members: unnamed(unit), ..unit.clone() } };
        if let Some(saver) = &mut self.saver {
            saver.carried = units.iter().map(carried).collect();
        }
    }

    /// Gives the present state a new serial.
    fn relabel(&mut self) -> Label {
        self.label = Label { serial: self.label.serial + 1, checkpoint: None, ..self.label };
        self.label.clone()
    }

    pub fn cell_finished(&mut self, cell: u64, code: &[u8], status: CellStatus, copy: Option<u32>) {
        self.label.cell = cell;
        if !self.options.is_kept() {
            return;
        }
        self.last_cell_ended = Instant::now();
        let before = self.label.serial;
        let mut label = self.relabel();
        if self.options.history.is_some() {
            let at = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64);
            let code = String::from_utf8_lossy(&code[..code.len().min(MAX_CODE_BYTES)]).into();
            self.label.head = Some(label.serial);
            label = Label {
                head: self.label.head,
                checkpoint: Some(Checkpoint { cell, code, status, at, before }),
                ..label
            };
        }
        self.enqueue(copy, label);
    }

    /// The variables have changed by other means than a cell.
    pub fn changed(&mut self, copy: Option<u32>) {
        let label = self.relabel();
        self.enqueue(copy, label);
    }

    fn enqueue(&mut self, copy: Option<u32>, label: Label) {
        self.drop_replaceable();
        let (now, is_history) = (Instant::now(), self.options.history.is_some());
        let latest = *self.unsaved_since.get_or_insert(now) + self.options.debounce() * LONGEST_DELAY;
        let due = if is_history { now } else { latest.min(now + self.options.debounce()) };
        self.waiting.push_back(Unsaved { copy, label, due: self.options.is_kept().then_some(due), is_history });
    }

    pub fn drop_replaceable(&mut self) {
        let (kept, dropped): (_, VecDeque<_>) =
            self.waiting.drain(..).partition(|state| state.is_history || Some(state.label.serial) == self.pinned);
        self.waiting = kept;
        self.discarded.extend(dropped.iter().filter_map(|state| state.copy));
    }

    /// Holds on to the present state until [`Self::unpin`].
    pub fn pin(&mut self) -> Serial {
        *self.pinned.insert(self.label.serial)
    }

    pub fn unpin(&mut self) {
        self.pinned = None;
        if !self.options.is_kept() {
            self.drop_replaceable();
        }
    }

    /// Makes everything that waits due at once.
    pub fn hasten(&mut self) {
        self.waiting.iter_mut().for_each(|state| state.due = Some(Instant::now()));
    }

    pub fn has_room(&self) -> bool {
        self.waiting.len() + usize::from(self.job.is_some()) <= MAX_WAITING
    }

    /// Whether a save is running, or a copy is due for one.
    pub fn is_busy(&self) -> bool {
        self.job.is_some() || self.next_copy_due().is_some_and(|due| due <= Instant::now())
    }

    /// Whether the running save needs the kernel to be alive.
    pub fn depends_on_kernel(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.state.copy.is_none())
    }

    fn next_copy_due(&self) -> Option<Instant> {
        self.waiting.front().filter(|state| state.copy.is_some())?.due
    }

    /// When the kernel itself should save, for want of a copy.
    pub fn owed_by_kernel(&self) -> Option<Instant> {
        self.waiting.back().filter(|state| state.copy.is_none())?.due
    }

    pub fn kernel_may_do_better(&self, saved: &Saved) -> bool {
        self.saver.as_ref().is_some_and(|saver| saver.kernel_may_do_better(&saved.skipped))
    }

    /// Starts saving the present state, or with `only`, describing part of it. The keeper must not be busy.
    pub fn start(&mut self, source: Source, only: Option<Vec<String>>) -> Option<Order> {
        let label = match self.waiting.pop_back() {
            Some(owed) if owed.copy.is_none() && only.is_none() => owed.label,
            other => {
                self.waiting.extend(other);
                if only.is_some() { Label::default() } else { self.relabel() }
            }
        };
        if only.is_none() {
            self.drop_replaceable();
        }
        let copy = if let Source::Copy(pid) = source { Some(pid) } else { None };
        let order = self.saver.as_ref()?.order(source, only.clone());
        self.run(source, only, Unsaved { copy, label, due: None, is_history: false }, true);
        Some(order)
    }

    fn run(&mut self, source: Source, only: Option<Vec<String>>, state: Unsaved, is_awaited: bool) {
        let Some((store, mut saver)) = self.store.clone().and_then(|store| Some((store, self.saver.take()?))) else {
            return;
        };
        self.unsaved_since = None;
        // Not in the kernel itself, where a value that crashes would take everything with it.
        if only.is_none() && state.copy.is_some() {
            saver.forgive(self.last_cell_ended, is_awaited);
        }
        let (label, checkpoints, pinned) = (state.label.clone(), self.options.history.unwrap_or(0), self.pinned);
        let task = tokio::spawn(async move {
            let stores = only.is_none();
            let mut received = saver.receive(source, only, &store).await;
            if stores && let Ok(Received { manifest, .. }) = &mut received {
                manifest.label = label;
                carry(&mut saver.carried, manifest);
            }
            let outcome = blocking(move || {
                let outcome = received.and_then(|received| commit(&store, received, stores));
                if stores {
                    store.collect(checkpoints, pinned);
                }
                outcome
            });
            (saver, outcome.await)
        });
        self.job = Some(Job { task: AbortOnDropHandle::new(task), state, is_awaited });
    }

    /// Returns when a save has started or ended. Cancel safe.
    pub async fn advance(&mut self) {
        let Some(job) = &mut self.job else {
            sleep_until(self.next_copy_due()).await;
            if let Some(state @ Unsaved { copy: Some(pid), .. }) = self.waiting.pop_front() {
                self.run(Source::Copy(pid), None, state, false);
            }
            return;
        };
        let (saver, outcome) = (&mut job.task).await.expect("saving does not panic");
        self.saver = Some(saver);
        let Some(Job { state, is_awaited, .. }) = self.job.take() else { return };
        if outcome.is_err() && state.copy.is_some() && state.label.serial == self.label.serial {
            // Still the only record of the present state: if the kernel dies, it gets another try.
            self.waiting.push_back(Unsaved { due: None, is_history: false, ..state });
        } else {
            self.discarded.extend(state.copy);
        }
        if is_awaited {
            self.outcome = Some(outcome);
        } else {
            self.trouble = outcome.err();
        }
    }
}

fn commit(store: &Store, received: Received, stores: bool) -> Result<Saved, String> {
    let Received { manifest, oversized, mut bytes_written } = received;
    if stores {
        bytes_written += store.commit(manifest.clone()).map_err(|error| error.to_string())?;
    }
    let mut saved: Vec<_> = manifest.live_units().flat_map(Unit::names).cloned().collect();
    saved.sort();
    let bytes = manifest.live_units().map(Unit::bytes).sum::<u64>() + manifest.surroundings.bytes;
    Ok(Saved {
        saved,
        skipped: manifest.skipped.clone(),
        bytes,
        bytes_written,
        path: store.path.clone(),
        oversized,
        manifest,
    })
}
