//! The state of a provisioner's kernels: its history, saving it, and putting it back into a kernel.

mod assembly;
mod branch;
mod budget;
mod culprits;
mod entry;
mod history;
mod in_kernel;
mod options;
mod plan;
mod recovery;
mod restore;
mod save;
mod saver;
mod scheduler;
mod seed;
mod stream;
mod undo;
mod upkeep;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use branch::{Branch, Mark, branch};
use budget::Budget;
use history::History;
pub use history::Target;
pub use options::StateOptions;
pub use plan::{Difference, loading_order};
use restore::Loader;
pub use restore::Restored;
use scheduler::SaveScheduler;
pub use seed::{Lineage, Seed, SeedForm, SeedRequest};
use tokio_util::task::TaskTracker;

use crate::error::{Code, Error, Hints};
use crate::events::ListedCheckpoint;
use crate::log::OrWarn;
use crate::runtime::blocking;
use crate::runtime::clock::Moment;
use crate::session::{FinishedCell, FrozenCopy, Session};
use crate::store::{Manifest, OpenError, Progress, Serial, Store};
use crate::types::{Loss, Tie};

/// How long a start waits for another provisioner to let go of the folder.
const LOCK_WAIT: Duration = Duration::from_secs(2);

/// What the next kernel will get of a kernel that has ended.
pub struct Fate {
    /// The last cell that it includes.
    pub cell: u64,
    pub skipped: Vec<Loss>,
}

/// It lasts as long as its provisioner. `snapshotDir` is locked only while there is a kernel, or something to save.
pub struct State {
    options: StateOptions,
    history: History,
    saves: SaveScheduler,
    loader: Loader,
    folder: PathBuf,
    /// What another provisioner is told if it finds the folder locked.
    holder: String,
    store: Option<Arc<Store>>,
    /// The store's latest snapshot when we last let go of it.
    last_seen: Option<Arc<Manifest>>,
    /// Sessions whose kernels have ended, and which still have frozen copies.
    parked: Vec<Session>,
    /// Parked sessions that are being closed.
    closing: TaskTracker,
    budget: Budget,
    measure_at: Option<Instant>,
    has_kernel: bool,
    /// Whether the next new process begins from a snapshot, and why it cannot be revived instead.
    resumes: bool,
    reason_to_restore: Tie,
    crashes_in_a_row: u32,
    /// How many seeds have been made.
    forks: u32,
    /// Whether the kernel may hold anything that it did not get from the store.
    is_used: bool,
    /// The last state that the kernel itself has been asked to save.
    saved_in_kernel: Serial,
    /// As the store has it.
    progress: Progress,
    /// How many cells another host had finished and not saved, until a start has taken that up.
    pub missing_cells: u64,
    /// Why the last save in the background failed, until a result has said so.
    pub unreported_failure: Option<String>,
}

impl State {
    /// Without a `snapshotDir`, snapshots go under `scratch`.
    pub fn new(options: StateOptions, scratch: &Path, session_id: Option<&str>) -> Self {
        let session = session_id.map(|id| format!(" (session {id})")).unwrap_or_default();
        Self {
            history: History::new(options.history),
            saves: SaveScheduler::new(options.clone()),
            loader: Loader::default(),
            folder: options.snapshot_dir.clone().unwrap_or_else(|| scratch.join("state")),
            holder: format!("process {}{session}", std::process::id()),
            store: None,
            last_seen: None,
            parked: Vec::new(),
            closing: TaskTracker::new(),
            budget: Budget::new(options.copies_bytes.unwrap_or(u64::MAX)),
            measure_at: None,
            has_kernel: false,
            resumes: options.is_kept(),
            reason_to_restore: Tie::NoCopy,
            crashes_in_a_row: 0,
            forks: 0,
            is_used: false,
            saved_in_kernel: 0,
            progress: Progress::default(),
            missing_cells: 0,
            unreported_failure: None,
            options,
        }
    }

    pub fn is_kept(&self) -> bool {
        self.options.is_kept()
    }

    /// The highest number that a cell has had, in this process or in those that wrote the store.
    pub fn last_cell(&self) -> u64 {
        self.history.last_cell().max(self.progress.begun)
    }

    /// The last cell that finished.
    pub fn last_finished_cell(&self) -> u64 {
        self.history.present().cell
    }

    /// Where snapshots go.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn present_serial(&self) -> Serial {
        self.history.present().serial
    }

    /// The states that can still be returned to, the present one last.
    pub fn serials(&self) -> Vec<Serial> {
        self.history.entries().map(|entry| entry.label.serial).collect()
    }

    pub fn checkpoints(&self) -> Vec<ListedCheckpoint> {
        self.history.checkpoints()
    }

    /// Locks the store, if state is kept. Call it before each start.
    pub async fn open(&mut self) -> Result<(), Error> {
        if self.is_kept() { self.store().await.map(drop) } else { Ok(()) }
    }

    /// A rollback or a fork needs one even where no state is kept.
    async fn store(&mut self) -> Result<Arc<Store>, Error> {
        self.repair_store();
        if let Some(store) = &self.store {
            return Ok(store.clone());
        }
        let (mut store, progress) = self.lock_store().await?;
        store.is_durable = self.options.snapshot_dir.is_some();
        // Another provisioner may have used the folder since we did.
        if store.latest() != self.last_seen {
            self.history.load(store.snapshots());
        }
        if std::mem::replace(&mut self.progress, progress) != progress {
            progress.last_undo.into_iter().for_each(|undo| self.history.repeat(undo));
            self.missing_cells = progress.finished.saturating_sub(self.history.present().cell);
        }
        Ok(self.store.insert(Arc::new(store)).clone())
    }

    /// Makes the folder again if it has been deleted. If that fails, so does the next save, which says so.
    fn repair_store(&mut self) {
        if let Some(store) = self.store.as_ref().filter(|store| !store.is_intact()) {
            store.repair().or_warn("make the snapshot folder again");
            self.history.forget_snapshots(|serial| !store.has(serial));
            self.record_progress(self.progress);
        }
    }

    /// Call it before the cell `number` is sent, so that no later host can use that number again.
    pub fn record_beginning(&mut self, number: u64) {
        self.record_progress(Progress { begun: number, ..self.progress });
    }

    fn record_progress(&mut self, progress: Progress) {
        if let Some(store) = self.store.as_ref().filter(|store| store.is_durable && self.options.is_kept()) {
            store.record(progress);
            self.progress = progress;
        }
    }

    /// The variables that saves have begun to skip for their size, since the last call.
    pub fn take_too_large(&mut self) -> Vec<Loss> {
        self.saves.take_too_large()
    }

    /// The value that the last kernel was pickling when it ended.
    pub fn take_culprit(&mut self) -> Option<Loss> {
        self.saves.culprits().unreported.take()
    }

    async fn lock_store(&self) -> Result<(Store, Progress), Error> {
        let deadline = Moment::now() + LOCK_WAIT;
        loop {
            let (folder, holder) = (self.folder.clone(), self.holder.clone());
            let error = match blocking(move || Ok((Store::open(&folder, &holder)?, Progress::read(&folder)))).await {
                Ok(opened) => return Ok(opened),
                Err(error) => error,
            };
            let (code, hints): (_, Hints) = match error {
                OpenError::Held(_) if Moment::now() < deadline => {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                    continue;
                }
                OpenError::Held(_) => {
                    (Code::StoreInUse, &["dispose that provisioner first", "give this one another {snapshotDir}"])
                }
                OpenError::Newer(_) => {
                    (Code::StoreFailed, &["upgrade ipython-provisioner", "use another {snapshotDir}"])
                }
                OpenError::Io(_) => {
                    (Code::StoreFailed, &["check that {snapshotDir} is a folder that this user can write to"])
                }
            };
            let problem = format!("Cannot use the snapshot folder `{}`: {error}", self.folder.display());
            return Err(Error::start(code, problem, hints));
        }
    }

    fn unlock_store(&mut self) {
        if let Some(store) = self.store.take() {
            self.last_seen = store.latest();
        }
    }

    /// Records the cell that the kernel has finished since the last call, if there is one.
    pub fn record_cell(&mut self, session: &mut Session) {
        session.finished_cell.take().into_iter().for_each(|cell| self.record_finished(cell));
    }

    fn record_finished(&mut self, cell: FinishedCell) {
        (self.is_used, self.crashes_in_a_row, self.loader.has_run_cell) = (true, 0, true);
        self.record_progress(Progress { begun: cell.number, finished: cell.number, ..self.progress });
        self.history.push_cell(cell);
        self.saves.note_cell();
        self.note_new_copy();
    }

    /// A call of the host's, such as an install, has changed the state. Like a cell's work, that has to be saved.
    pub fn record_use(&mut self, copy: Option<FrozenCopy>, assigned: &[String]) {
        self.is_used = true;
        if self.is_kept() {
            self.history.note_changes(assigned, assigned);
            self.record_change(copy);
        }
    }

    /// The variables have changed by other means than a cell.
    fn record_change(&mut self, copy: Option<FrozenCopy>) {
        self.history.push(copy.map(Arc::new));
        self.note_change();
    }

    fn note_change(&mut self) {
        self.saves.note_change();
        self.note_new_copy();
    }

    /// Where no state is kept, a copy lasts only as long as the fork or the rollback that it was taken for.
    fn end_unkept_copies(&mut self) {
        if !self.is_kept() {
            let pinned = self.history.pinned_copy();
            self.history
                .end_copies(Tie::NotKept, |copy| pinned.as_deref().is_none_or(|pinned| !std::ptr::eq(pinned, copy)));
        }
    }
}
