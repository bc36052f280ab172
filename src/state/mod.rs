//! The state of a provisioner's kernels: its history, saving it, and putting it back into a kernel.

mod assembly;
mod branch;
mod history;
mod options;
mod plan;
mod restore;
mod save;
mod saver;
mod scheduler;
mod seed;
mod undo;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use branch::{Branch, Mark, branch};
pub use history::Target;
use history::{Contents, History};
pub use options::StateOptions;
pub use plan::{Difference, loading_order};
use restore::Loader;
pub use restore::Restored;
use scheduler::SaveScheduler;
pub use seed::Seed;

use crate::error::{Code, Error, Hints};
use crate::runtime::blocking;
use crate::runtime::clock::Moment;
use crate::session::{End, Fault, FinishedCell, FrozenCopy, Session, StateStep, Task};
use crate::store::{Checkpoint, Manifest, OpenError, Store};

/// How long a start waits for another provisioner to let go of the folder.
const LOCK_WAIT: Duration = Duration::from_secs(2);

/// It lasts as long as its provisioner. The store is locked only while there is a kernel.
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
    /// Whether the kernel may hold anything that it did not get from the store.
    is_used: bool,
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
            is_used: false,
            unreported_failure: None,
            options,
        }
    }

    pub fn is_kept(&self) -> bool {
        self.options.is_kept()
    }

    /// The highest number that a cell has had, in this process or in those that wrote the store.
    pub fn last_cell(&self) -> u64 {
        self.history.last_cell()
    }

    /// The last cell that finished.
    pub fn last_finished_cell(&self) -> u64 {
        self.history.present().cell
    }

    pub fn checkpoints(&self) -> Vec<Checkpoint> {
        self.history.checkpoints()
    }

    /// Locks the store, if there is one to start from. A fork's is first filled from its `seed`.
    pub async fn open(&mut self, seed: Option<Seed>) -> Result<(), Error> {
        if let Some(seed) = seed {
            let store = self.store().await?;
            seed.copy_into(store.clone()).await?;
            self.history.load(store.snapshots());
        } else if self.is_kept() {
            self.store().await?;
        }
        Ok(())
    }

    /// A rollback or a fork needs one even where no state is kept.
    async fn store(&mut self) -> Result<Arc<Store>, Error> {
        if let Some(store) = &self.store {
            return Ok(store.clone());
        }
        let store = Arc::new(self.lock_store().await?);
        // Another provisioner may have used the folder since we did.
        if store.latest() != self.last_seen {
            self.history.load(store.snapshots());
        }
        Ok(self.store.insert(store).clone())
    }

    async fn lock_store(&self) -> Result<Store, Error> {
        let deadline = Moment::now() + LOCK_WAIT;
        loop {
            let (folder, holder) = (self.folder.clone(), self.holder.clone());
            let error = match blocking(move || Store::open(&folder, &holder)).await {
                Ok(store) => return Ok(store),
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

    /// Loads the latest snapshot into a new kernel. If that ends the kernel, see [`Self::values_to_avoid`].
    pub async fn restore(&mut self, session: &mut Session) -> Result<Option<Restored>, End> {
        self.saves.reset();
        let Some(store) = self.store.clone() else { return Ok(None) };
        let restored = self.loader.restore(session, &store).await?;
        if let Some(restored) = &restored {
            self.saves.carry(restored.carried.clone());
            // A snapshot of our own is what keeps another harness's file from being imported again.
            self.is_used = restored.is_imported;
        }
        Ok(restored)
    }

    /// How many saved values have ended a kernel that was loading them. The next kernel passes over those.
    pub fn values_to_avoid(&self) -> usize {
        self.loader.poisoned.len()
    }

    /// Records the state that an undo of a new kernel's first cell returns to.
    pub async fn record_start(&mut self, session: &mut Session) -> Result<(), End> {
        if self.options.history.is_some() || self.is_used {
            let warmed = session.step(&Task::state(StateStep::Warm), true).await;
            if let Ok(answer) = Fault::split(warmed)? {
                self.record_change(answer.copy);
            }
        }
        Ok(())
    }

    /// Records the cell that the kernel has finished since the last call, if there is one.
    pub fn record_cell(&mut self, session: &mut Session) {
        if let Some(cell) = session.finished_cell.take() {
            self.is_used = true;
            self.history.push_cell(cell);
            self.saves.note_cell();
        }
    }

    /// The variables have changed by other means than a cell.
    pub fn record_change(&mut self, copy: Option<FrozenCopy>) {
        self.history.push(Contents::of_copy(copy));
        self.saves.note_change();
    }

    /// Records the end of a kernel, and unlocks the store. Gives what the next kernel will start from.
    pub async fn close(&mut self, dead_cell: Option<FinishedCell>) -> Option<Arc<Manifest>> {
        // A save that is being committed changes which snapshots the store has.
        self.saves.cancel();
        self.saves.finish(&mut self.history).await;
        self.history.end_copies(|_| true);
        self.history.pin(None);
        self.is_used = false;
        if !self.is_kept() {
            self.history.clear();
        } else if let Some(store) = self.store.clone() {
            self.history.push_death(dead_cell.as_ref());
            // With no copies left, all that this can do is store an old snapshot under a new label.
            while self.saves.start_next(&self.history, &store) {
                self.saves.finish(&mut self.history).await;
            }
        }
        if let Some(store) = self.store.take() {
            self.last_seen = store.latest();
        }
        self.last_seen.clone().filter(|_| self.is_kept())
    }
}
