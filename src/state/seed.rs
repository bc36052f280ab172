//! A state on its way from one provisioner to another: to a new fork, or back to the parent that adopts it.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::State;
use super::entry::{Contents, Versions};
use super::history::Target;
use super::restore::Restored;
use super::undo::catch_up_with_installs;
use crate::error::{Code, Error};
use crate::events::{RestoreReport, Undone};
use crate::files::Offer;
use crate::runtime::blocking;
use crate::session::{End, Fault, FinishedCell, ForkedProcess, FrozenCopy, Session, Task};
use crate::store::{OpenError, Store, Unit};
use crate::sys::TempFolder;
use crate::types::{CellStatus, Tie};

/// What an adoption is listed as, among the cells.
const ADOPTION_CODE: &str = "# Adopted the state of a fork.";

/// What the receiver wants.
pub struct SeedRequest {
    /// The cell after which to take the state, if not now.
    pub at: Option<u64>,
    pub reseed: bool,
    /// Why it cannot use a process of ours, if so.
    pub obstacle: Option<Tie>,
}

/// It depends on nothing of its source, which may move on or be disposed before the seed is used.
pub struct Seed {
    pub form: SeedForm,
    pub lineage: Lineage,
    /// For an adoption, what the fork has changed in its copy of the folder.
    pub files: Option<Offer>,
}

pub enum SeedForm {
    Process(ForkedProcess),
    /// A store with one snapshot, and why it is not a process.
    Snapshot(TempFolder, Tie),
}

/// What the receiver's history takes over.
pub struct Lineage {
    /// The last cell that the state includes.
    pub cell: u64,
    versions: Arc<Versions>,
    /// Which of its parent's forks it is, if it is to get random streams of its own.
    fork_number: Option<u32>,
}

fn copy_failed(error: impl std::fmt::Display) -> Error {
    Error::failed(Code::StoreFailed, format!("Cannot copy the kernel's state: {error}"))
}

impl State {
    /// A snapshot goes into a new folder under `temp_dir`.
    pub async fn seed(&mut self, session: &mut Session, request: SeedRequest, temp_dir: &Path) -> Result<Seed, Fault> {
        let serial = request.at.map(|cell| self.history.find(Target::Cell(cell))).transpose()?;
        let entry = self.history.get(serial.unwrap_or(self.history.present().serial)).cloned();
        let cell =
            entry.as_ref().filter(|_| serial.is_some()).map_or(self.history.last_cell(), |it| it.label.last_cell());
        let contents = entry.map(|entry| entry.contents).unwrap_or_default();
        self.forks += 1;
        let lineage =
            Lineage { cell, versions: contents.versions.clone(), fork_number: request.reseed.then_some(self.forks) };

        let copy = match (request.obstacle, serial) {
            (Some(obstacle), _) => Err(obstacle),
            (None, Some(_)) => contents.exact_copy(),
            (None, None) => Contents::new(self.present_copy(session).await?, contents.versions).exact_copy(),
        };
        let tie = match copy {
            Ok(copy) => match self.fork_from(session, &copy).await? {
                Ok(process) => return Ok(Seed { form: SeedForm::Process(process), lineage, files: None }),
                Err(tie) => tie,
            },
            Err(tie) => tie,
        };
        let mut manifest = match serial {
            Some(serial) => Arc::unwrap_or_clone(self.snapshot_of(Some(session), serial).await?),
            None => self.capture(session, None).await?.manifest,
        };
        manifest.label.cell = cell;
        let (mut folder, store) = (TempFolder::new(temp_dir), self.store().await?);
        let copy = move || {
            folder.create()?;
            Store::open(folder.path(), "")?.adopt(&store, &manifest)?;
            Ok::<_, OpenError>(folder)
        };
        Ok(Seed { form: SeedForm::Snapshot(blocking(copy).await.map_err(copy_failed)?, tie), lineage, files: None })
    }

    async fn fork_from(&mut self, session: &mut Session, copy: &FrozenCopy) -> Result<Result<ForkedProcess, Tie>, End> {
        let owner = self.parked.iter_mut().find(|parked| parked.owns(copy));
        let forked = owner.unwrap_or(session).fork_from(copy).await;
        session.check_alive().map(|()| forked)
    }

    /// Prepares a new fork's store. Gives the process of a seed that has one; otherwise [`Self::restore`] loads it.
    pub async fn open_from_seed(&mut self, form: SeedForm, lineage: &Lineage) -> Result<Option<ForkedProcess>, Error> {
        if self.is_kept() || matches!(form, SeedForm::Snapshot(..)) {
            let store = self.store().await?;
            if store.latest().is_some() {
                let problem = format!("Cannot fork into `{}`: it holds a snapshot already", store.path.display());
                return Err(Error::start(Code::StoreInUse, problem, &["give the fork an empty {snapshotDir}"]));
            }
        }
        self.missing_cells = 0;
        let process = match form {
            SeedForm::Process(process) => Some(process),
            SeedForm::Snapshot(folder, tie) => {
                let store = self.store().await?;
                let copy = move || {
                    let seed = Store::open(folder.path(), "")?;
                    seed.latest().iter().try_for_each(|latest| store.adopt(&seed, latest))?;
                    Ok::<_, OpenError>(store.snapshots())
                };
                self.history.load(blocking(copy).await.map_err(|error| {
                    let problem = format!("Cannot take over the forked state: {error}");
                    Error::start(Code::StoreFailed, problem, &["check the space on the disk"])
                })?);
                (self.resumes, self.reason_to_restore) = (true, tie);
                None
            }
        };
        self.history.inherit(lineage.cell, lineage.versions.clone());
        Ok(process)
    }

    /// For a fork's kernel that began as its parent's process.
    pub async fn arrive(&mut self, session: &mut Session) -> Result<Restored, End> {
        self.is_used = true;
        let failed = catch_up_with_installs(session).await?;
        let report = RestoreReport::exact(session.names.clone(), failed, self.folder.clone());
        Ok(Restored::new(report, self.history.present().cell))
    }

    /// Gives a fork random streams of its own, if it is to have them.
    pub async fn reseed(&mut self, session: &mut Session, lineage: &Lineage) -> Result<(), Fault> {
        if let Some(number) = lineage.fork_number {
            session.step(&Task::Invoke { function: "checkpoint.arrival.reseed" }, false, number.to_string()).await?;
            self.is_used = true;
        }
        Ok(())
    }

    /// Makes `adopted`, which is ready, the live session. The one that it replaces is parked, so that this can be undone.
    pub async fn adopt_process(
        &mut self,
        session: &mut Session,
        mut adopted: Session,
        lineage: &Lineage,
    ) -> Result<Undone, End> {
        self.flush_files(session).await?;
        let mut undone = self.history.compare(&session.names, &adopted.names, &lineage.versions);
        session.retire_kernel(None).await;
        session.hand_over_to(&mut adopted);
        self.parked.push(std::mem::replace(session, adopted));
        undone.failed.extend(catch_up_with_installs(session).await?);
        Ok(undone)
    }

    pub async fn adopt_snapshot(
        &mut self,
        session: &mut Session,
        folder: TempFolder,
        tie: &Tie,
        Lineage { versions, .. }: &Lineage,
    ) -> Result<Undone, Fault> {
        let path = folder.path().to_owned();
        let store = Arc::new(blocking(move || Store::open(&path, "")).await.map_err(copy_failed)?);
        let mut snapshot = Arc::unwrap_or_clone(store.latest().ok_or(Error::StateLost(None))?);
        // What cannot be saved may never have reached the fork, so its absence there is no reason to remove it.
        let skipped = snapshot.skipped.iter().map(|loss| &loss.name);
        let known: HashSet<_> = snapshot.live_units().flat_map(Unit::names).chain(skipped).collect();
        let lacking: Vec<_> = session.names.iter().filter(|name| !known.contains(name)).cloned().collect();
        if !lacking.is_empty() {
            let mut unsaved = self.capture(session, Some(lacking.clone())).await?.manifest.skipped;
            unsaved.retain(|loss| lacking.contains(&loss.name));
            snapshot.skipped.append(&mut unsaved);
        }
        let failed = self.loader.enter(session, &store, &snapshot).await?;
        let undone = self.load_variables(session, &store, &snapshot, versions, tie).await;
        blocking(move || drop((store, folder))).await;
        undone.map(|undone| Undone { failed: [failed, undone.failed].concat(), ..undone })
    }

    /// Adds an adoption to the history, as the cell `number`.
    pub async fn record_adoption(&mut self, session: &mut Session, number: u64, lineage: Lineage) -> Result<(), Fault> {
        let copy = if self.is_kept() { session.freeze().await? } else { None };
        self.history.inherit(number, lineage.versions);
        session.finished_cell =
            Some(FinishedCell { copy, ..FinishedCell::new(number, ADOPTION_CODE.into(), CellStatus::Ok) });
        self.record_cell(session);
        Ok(())
    }
}
