//! Every state that a provisioner's kernels have been in and may return to. No I/O.
//!
//! Each cell that ran adds an entry, whatever became of it, and so does any other change: an undo, an install, a
//! restart. An entry's `head` is the cell that an undo would take back from there. Entries are never reordered: an undo
//! adds one whose `head` is an earlier cell, so undone cells can still be checked out.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use super::entry::{Contents, Entry, Versions};
use crate::error::Error;
use crate::events::{ListedCheckpoint, Undone};
use crate::session::{FinishedCell, FrozenCopy};
use crate::store::{Checkpoint, Label, Manifest, Serial, Undo};
use crate::types::{CellStatus, Tie};

const MAX_CODE_BYTES: usize = 1 << 20;

/// Which state to go to.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// Before this many cells.
    Back(u32),
    /// After this cell, or for 0, before the first.
    Cell(u64),
}

#[derive(Default)]
pub struct History {
    entries: BTreeMap<Serial, Entry>,
    /// The label of the latest entry, without its `checkpoint`.
    present: Label,
    /// How many cells can be undone, if any.
    keep: Option<usize>,
    /// The state that a running cell may be rolled back to.
    pinned: Option<Serial>,
    /// Those of the present state.
    versions: Arc<Versions>,
}

impl History {
    pub fn new(keep: Option<usize>) -> Self {
        Self { keep, ..Self::default() }
    }

    /// Begins again from a store's snapshots.
    pub fn load(&mut self, snapshots: Vec<Arc<Manifest>>) {
        self.entries = snapshots.into_iter().map(|snapshot| (snapshot.label.serial, Entry::stored(snapshot))).collect();
        let latest = self.entries.values().next_back().map(|entry| entry.label.clone());
        self.present = Label { checkpoint: None, rolled_back: false, ..latest.unwrap_or_default() };
        self.push_death(None);
    }

    /// Repeats an undo that another host had not saved, or the cells that it took back would be resumed.
    pub fn repeat(&mut self, Undo { serial, target }: Undo) {
        if self.present.serial < serial {
            let state = self.get(target).or(self.present_entry()).cloned();
            self.present.serial = serial - 1;
            state.into_iter().for_each(|state| self.push_checkout(state.label.head, state.contents));
        }
    }

    pub fn get(&self, serial: Serial) -> Option<&Entry> {
        self.entries.get(&serial)
    }

    /// Oldest first.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.entries.values()
    }

    pub fn present(&self) -> &Label {
        &self.present
    }

    pub fn present_entry(&self) -> Option<&Entry> {
        self.get(self.present.serial)
    }

    /// The highest number that a cell has had.
    pub fn last_cell(&self) -> u64 {
        self.entries().map(|entry| entry.label.last_cell()).fold(self.present.cell, u64::max)
    }

    pub fn copies(&self) -> impl Iterator<Item = &Arc<FrozenCopy>> {
        self.entries().filter_map(|entry| entry.contents.copy.as_ref())
    }

    /// Whether its frozen copy is also that of the present state, or of the pinned one.
    pub fn is_copy_in_use(&self, entry: &Entry) -> bool {
        let mut in_use = self.pinned.into_iter().chain([self.present.serial]).filter_map(|serial| self.get(serial));
        in_use.any(|other| other.contents.shares_copy_with(&entry.contents))
    }

    /// Says that the next entry goes on from another provisioner's state, which includes the cells up to `cell`.
    pub fn inherit(&mut self, cell: u64, versions: Arc<Versions>) {
        (self.present.cell, self.versions) = (cell, versions);
    }

    /// Adds the state after a change that was no cell.
    pub fn push(&mut self, copy: Option<Arc<FrozenCopy>>) -> Serial {
        self.push_entry(Contents::new(copy, self.versions.clone()), None)
    }

    /// Adds an entry for the present state, so that it can be saved once more.
    pub fn push_same_state(&mut self) -> Serial {
        let copy = self.present_entry().and_then(|entry| entry.contents.exact_copy().ok());
        let tie = self.present_entry().map_or(Some(Tie::Platform), |entry| entry.contents.tie.clone());
        self.push_entry(Contents { tie, ..Contents::new(copy, self.versions.clone()) }, None)
    }

    /// Says that the next entry has other values for these variables, and other objects for those `assigned`.
    pub fn note_changes(&mut self, changed: &[String], assigned: &[String]) {
        static NEXT_VERSION: AtomicU64 = AtomicU64::new(1);
        if !changed.is_empty() {
            let version = NEXT_VERSION.fetch_add(1, Ordering::Relaxed);
            let versions = Arc::make_mut(&mut self.versions);
            changed.iter().for_each(|name| versions.entry(name.clone()).or_default().value = version);
            assigned.iter().for_each(|name| versions.entry(name.clone()).or_default().binding = version);
        }
    }

    /// Adds the state that a cell left.
    pub fn push_cell(&mut self, mut cell: FinishedCell) {
        self.note_changes(&cell.changed, &cell.assigned);
        self.present.cell = cell.number;
        self.push_entry(Contents::new(cell.copy.take().map(Arc::new), self.versions.clone()), Some(&cell));
    }

    /// Adds the state after a return to an earlier one. The next undo takes back the cell `head`.
    pub fn push_checkout(&mut self, head: Option<Serial>, contents: Contents) {
        self.present.head = head;
        self.push_entry(contents, None);
    }

    /// What an exact change from the present state, with the variables `before`, to another one does to them.
    pub fn compare(&self, before: &[String], after: &[String], versions: &Versions) -> Undone {
        let (was_there, is_there): (HashSet<_>, HashSet<_>) = (before.iter().collect(), after.iter().collect());
        let differs = |name: &&String| !was_there.contains(name) || self.versions.get(*name) != versions.get(*name);
        Undone {
            restored: after.iter().filter(differs).cloned().collect(),
            removed: before.iter().filter(|name| !is_there.contains(name)).cloned().collect(),
            kept: Vec::new(),
            in_use: Vec::new(),
            failed: Vec::new(),
            exact: true,
            inexact_reason: None,
            files: None,
        }
    }

    /// Whether a cell has bound this name to another object, between that state and the present one.
    pub fn was_assigned(&self, name: &str, other: &Versions) -> bool {
        let binding = |versions: &Versions| versions.get(name).map_or(0, |version| version.binding);
        binding(&self.versions) != binding(other)
    }

    /// For when a rollback has failed, so that the kernel goes on from the failed cell's state after all.
    pub fn push_not_rolled_back(&mut self) {
        let present = self.present_entry().map(|entry| entry.contents.clone());
        self.push_entry(present.unwrap_or_default(), None);
    }

    fn push_entry(&mut self, contents: Contents, cell: Option<&FinishedCell>) -> Serial {
        self.versions = contents.versions.clone();
        let before = self.present.serial;
        self.present.serial += 1;
        let checkpoint = cell.filter(|_| self.keep.is_some()).map(|cell| Checkpoint {
            cell: cell.number,
            code: String::from_utf8_lossy(&cell.code[..cell.code.len().min(MAX_CODE_BYTES)]).into(),
            status: cell.status,
            at: SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64),
            before,
        });
        if checkpoint.is_some() {
            self.present.head = Some(self.present.serial);
        }
        let rolled_back = self.pinned.is_some() && cell.is_some_and(|cell| cell.status != CellStatus::Ok);
        let label = Label { checkpoint, rolled_back, ..self.present.clone() };
        self.entries.insert(label.serial, Entry { label, contents, failure: None });
        self.trim();
        self.present.serial
    }

    /// The kernel has ended, in the middle of `dead_cell` if that is given. The next one will begin from the latest
    /// state that is still held, so that is also the state after the dead cell.
    pub fn push_death(&mut self, dead_cell: Option<&FinishedCell>) {
        let latest = self.entries().rfind(|entry| entry.can_be_resumed()).cloned();
        let is_present = latest.as_ref().is_none_or(|latest| latest.label.serial == self.present.serial);
        let is_rolled_back = self.present_entry().is_some_and(|entry| entry.label.rolled_back);
        if dead_cell.is_some() || !is_present || is_rolled_back {
            self.present.cell = latest.as_ref().map_or(0, |latest| latest.label.cell);
            self.push_entry(latest.map(|latest| latest.contents).unwrap_or_default(), dead_cell);
        }
    }

    /// Notes how the save of `saved` ended. It may have left the history meanwhile.
    pub fn note_save(&mut self, saved: &Entry, outcome: Result<Arc<Manifest>, String>) {
        let has_recovered = outcome.is_ok() && saved.label.serial == self.present.serial;
        for entry in self.entries.values_mut() {
            // Whatever failed the earlier saves, such as a full disk, has passed.
            entry.failure.take_if(|_| has_recovered);
            let is_same_state = entry.contents.shares_copy_with(&saved.contents) && !entry.is_stored();
            if entry.label.serial != saved.label.serial && !is_same_state {
                continue;
            }
            entry.contents.snapshot = outcome.clone().ok().or(entry.contents.snapshot.take());
            entry.failure = outcome.clone().err();
        }
        if let Ok(snapshot) = outcome {
            self.entries.entry(snapshot.label.serial).or_insert_with(|| Entry::stored(snapshot));
        }
        self.trim();
    }

    /// Forgets the snapshots that `are_gone`. Their states are saved again if they are still held.
    pub fn forget_snapshots(&mut self, are_gone: impl Fn(Serial) -> bool) {
        for entry in self.entries.values_mut() {
            entry.contents.snapshot.take_if(|snapshot| are_gone(snapshot.label.serial));
            entry.failure = None;
        }
    }

    /// Gives the present state's save another try, if it has failed.
    pub fn retry_present(&mut self) {
        self.entries.values_mut().next_back().into_iter().for_each(|entry| entry.failure = None);
    }

    /// Lets go of the frozen copies that `should_end`. An exact return to their states is then impossible, for `reason`.
    pub fn end_copies(&mut self, reason: Tie, should_end: impl Fn(&FrozenCopy) -> bool) {
        for contents in self.entries.values_mut().map(|entry| &mut entry.contents) {
            if contents.copy.take_if(|copy| should_end(copy)).is_some() {
                contents.tie.get_or_insert_with(|| reason.clone());
            }
        }
    }

    pub fn pinned_copy(&self) -> Option<Arc<FrozenCopy>> {
        self.get(self.pinned?)?.contents.copy.clone()
    }

    /// For when nothing is kept from one kernel to the next.
    pub fn clear(&mut self) {
        self.entries.clear();
    }

    /// Keeps that state, and no longer the one that was pinned before.
    pub fn pin(&mut self, serial: Option<Serial>) {
        self.pinned = serial;
        self.trim();
    }

    /// The cells that can be checked out, oldest first.
    pub fn checkpoints(&self) -> Vec<ListedCheckpoint> {
        let earlier = |&head: &Serial| self.get(self.get(head)?.label.checkpoint.as_ref()?.before)?.label.head;
        let in_effect: HashSet<_> =
            std::iter::successors(self.present.head, earlier).take(self.entries.len()).collect();
        // The chain may end at a state that was never saved. What came before that is taken to be in effect.
        let oldest = in_effect.iter().min().and_then(|&serial| self.get(serial));
        let known_from = match oldest.and_then(|entry| entry.label.checkpoint.as_ref()) {
            Some(checkpoint) if self.get(checkpoint.before).is_none() => checkpoint.before,
            _ => 0,
        };
        let held = self.recent_cells().filter(|(entry, _)| !entry.contents.is_empty());
        let listed = held.map(|(Entry { label, .. }, checkpoint)| ListedCheckpoint {
            checkpoint: checkpoint.clone(),
            undone: label.serial > known_from && !in_effect.contains(&label.serial),
        });
        listed.collect::<Vec<_>>().into_iter().rev().collect()
    }

    /// The newest first.
    fn recent_cells(&self) -> impl Iterator<Item = (&Entry, &Checkpoint)> {
        let cells = self.entries().rev().filter_map(|entry| Some((entry, entry.label.checkpoint.as_ref()?)));
        cells.take(self.keep.unwrap_or(0))
    }

    /// The present state, the pinned one, the first one, and those before and after each recent cell.
    fn reachable(&self) -> HashSet<Serial> {
        let around_cells = self.recent_cells().flat_map(|(entry, checkpoint)| [entry.label.serial, checkpoint.before]);
        let resumable = self.entries().rfind(|entry| !entry.label.rolled_back).map(|entry| entry.label.serial);
        around_cells.chain(resumable).chain(self.pinned).chain(self.origin()).chain([self.present.serial]).collect()
    }

    /// What a restart falls back on if the later states are never saved.
    fn fallback(&self) -> Option<Serial> {
        self.entries().rfind(|entry| entry.is_stored() && !entry.label.rolled_back).map(|entry| entry.label.serial)
    }

    /// The state before the first cell.
    fn origin(&self) -> Option<Serial> {
        let origin = self.entries().find(|entry| entry.label.head.is_none() && !entry.contents.is_empty());
        origin.filter(|_| self.keep.is_some()).map(|entry| entry.label.serial)
    }

    /// The snapshots that the store must not collect.
    pub fn snapshots_in_use(&self) -> HashSet<Serial> {
        let mut reachable = self.reachable();
        // The store keeps its latest by itself, but that may be one that cannot be resumed.
        let is_hidden = |serial: &Serial| self.entries.range(serial..).any(|(_, entry)| entry.label.rolled_back);
        reachable.extend(self.fallback().filter(is_hidden));
        let snapshots = reachable.iter().filter_map(|&serial| self.get(serial)?.contents.snapshot.as_ref());
        snapshots.map(|snapshot| snapshot.label.serial).chain(reachable.iter().copied()).collect()
    }

    fn trim(&mut self) {
        let mut kept = self.reachable();
        kept.extend(self.fallback());
        self.entries.retain(|serial, _| kept.contains(serial));
    }

    pub fn find(&self, target: Target) -> Result<Serial, Error> {
        if self.keep.is_none() {
            return Err(Error::NoHistory);
        }
        match target {
            Target::Cell(0) => self.origin().ok_or(Error::NoCheckpoint(0)),
            Target::Cell(cell) => {
                let is_it = |entry: &&Entry| entry.label.checkpoint.as_ref().is_some_and(|it| it.cell == cell);
                self.entries().rfind(is_it).map(|entry| entry.label.serial).ok_or(Error::NoCheckpoint(cell))
            }
            Target::Back(asked) => {
                let found = (0..asked).try_fold(&self.present, |label, available| {
                    let head = self.recent_cells().find(|(entry, _)| Some(entry.label.serial) == label.head);
                    let (_, checkpoint) = head.ok_or(Error::HistoryTooShort { asked, available })?;
                    // A host can die before it has saved the older checkpoints.
                    self.get(checkpoint.before).map(|entry| &entry.label).ok_or(Error::StateLost(None))
                });
                found.map(|label| label.serial)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A state is the list of the cells whose effects it has. Here a snapshot holds that list as its chunks.
    fn contents(effects: &[u64]) -> Contents {
        let mut snapshot = Manifest::default();
        snapshot.surroundings.chunks = effects.iter().map(u64::to_string).collect();
        Contents { snapshot: Some(Arc::new(snapshot)), ..Contents::default() }
    }

    fn effects(entry: &Entry) -> Vec<u64> {
        let chunks = &entry.contents.snapshot.as_ref().unwrap().surroundings.chunks;
        chunks.iter().map(|cell| cell.parse().unwrap()).collect()
    }

    #[derive(Clone, Debug)]
    enum Step {
        Run,
        Crash,
        RollBack,
        Undo(u32),
    }

    fn steps() -> impl Strategy<Value = Vec<Step>> {
        let step =
            prop_oneof![Just(Step::Run), Just(Step::Crash), Just(Step::RollBack), (1..4_u32).prop_map(Step::Undo)];
        proptest::collection::vec(step, 0..30)
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_undo_counts_every_cell_that_ran(steps in steps()) {
            let mut history = History::new(Some(100));
            history.push_entry(contents(&[]), None);
            // The cells that have not been undone, each with whether it left an effect.
            let mut model: Vec<(u64, bool)> = Vec::new();
            let surviving = |model: &[(u64, bool)]| model.iter().filter(|it| it.1).map(|it| it.0).collect::<Vec<_>>();
            for (number, step) in (1..).zip(steps) {
                let cell = FinishedCell::new(number, "".into(), CellStatus::Ok);
                match step {
                    Step::Run | Step::RollBack => {
                        history.push_entry(contents(&[surviving(&model), vec![number]].concat()), Some(&cell));
                        model.push((number, matches!(step, Step::Run)));
                        if matches!(step, Step::RollBack) {
                            history.push_checkout(history.present().head, contents(&surviving(&model)));
                        }
                    }
                    Step::Crash => {
                        history.push_death(Some(&cell));
                        model.push((number, false));
                    }
                    Step::Undo(asked) => match (history.find(Target::Back(asked)), model.len().checked_sub(asked as usize)) {
                        (Ok(serial), Some(left)) => {
                            let target = history.get(serial).unwrap().clone();
                            history.push_checkout(target.label.head, target.contents);
                            model.truncate(left);
                        }
                        (found, _) => prop_assert_eq!(found, Err(Error::HistoryTooShort { asked, available: model.len() as u32 })),
                    },
                }
                prop_assert_eq!(effects(history.get(history.present().serial).unwrap()), surviving(&model));
            }
        }
    }
}
