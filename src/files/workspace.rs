//! Watches a provisioner's folder while cells run: it walks the folder before and after each, and compares.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::copy::{Offer, Origin};
use super::folder::{Folder, Root};
use super::history::FileHistory;
use super::log::Edit;
use super::tree::{Difference, Stat, Tree};
use super::version::{Version, Why};
use super::walk::{Scope, WalkError};
use crate::store::Serial;
use crate::types::{FileChange, KeptFile, UndoneFiles};

/// How long a walk may take if it is only for a report.
const PATIENCE: Duration = Duration::from_secs(5);
/// After such a walk has given up, cells are spared the next for this long.
const REST: Duration = Duration::from_secs(60);

pub struct Workspace {
    pub folder: Arc<Folder>,
    pub has_history: bool,
    watcher: Mutex<Watcher>,
    origin: OnceLock<Arc<Origin>>,
    /// Why the last walk gave up, and when.
    gave_up: Mutex<Option<(WalkError, Instant)>>,
}

#[derive(Default)]
struct Watcher {
    /// What the last walk that succeeded has found.
    tree: Tree,
    /// While watching: the state that the changes belong to, and how the first walk went.
    watch: Option<(Serial, Result<(), WalkError>)>,
    history: Option<FileHistory>,
}

/// What came of watching.
pub struct Findings {
    pub changes: Result<Vec<FileChange>, WalkError>,
    /// The files that an undo could not put back, if they have not been named before.
    pub unkept: Vec<KeptFile>,
}

impl Workspace {
    pub fn new(folder: Arc<Folder>, history: Option<FileHistory>) -> Self {
        let (has_history, (origin, gave_up)) = (history.is_some(), Default::default());
        Self { folder, has_history, watcher: Mutex::new(Watcher { history, ..Watcher::default() }), origin, gave_up }
    }

    /// It does not wait for a walk.
    pub fn is_watching(&self) -> bool {
        self.folder.uploads.lock().is_some()
    }

    /// The reason not to walk the folder for a report now, if there is one.
    pub fn check_rested(&self) -> Result<(), WalkError> {
        let gave_up = self.gave_up.lock().clone().filter(|(error, _)| *error != WalkError::Unreadable);
        gave_up.filter(|(_, at)| !self.has_history && at.elapsed() < REST).map_or(Ok(()), |(error, _)| Err(error))
    }

    pub fn note_walk<T>(&self, walked: &Result<T, WalkError>) {
        *self.gave_up.lock() = walked.as_ref().err().map(|error| (error.clone(), Instant::now()));
    }

    /// Call it when a kernel has started in the state `present`.
    pub fn resume(&self, present: Serial) {
        let watcher = &mut *self.watcher.lock();
        (watcher.watch, *self.folder.uploads.lock()) = (None, None);
        watcher.history.iter_mut().for_each(|history| history.resume(self.folder.open().ok().as_ref(), present));
    }

    fn scan(&self) -> Result<(Root, Tree), WalkError> {
        self.check_rested()?;
        let (scope, patience) =
            if self.has_history { (Scope::Everything, None) } else { (Scope::Unignored, Some(PATIENCE)) };
        let root = self.folder.open().or(Err(WalkError::Unreadable));
        let scanned = root.and_then(|root| root.scan(scope, patience).map(|tree| (root, tree)));
        self.note_walk(&scanned);
        scanned
    }

    /// Begins to watch for the changes that will lead to `state`. Gives the files that an undo could not put back.
    pub fn begin(&self, state: Serial) -> Vec<KeptFile> {
        let watcher = &mut *self.watcher.lock();
        *self.folder.uploads.lock() = Some(Default::default());
        watcher.watch = Some((state, self.catch_up(watcher)));
        watcher.history.as_mut().map(FileHistory::take_unkept).unwrap_or_default()
    }

    /// Takes in what has changed outside of cells.
    fn catch_up(&self, watcher: &mut Watcher) -> Result<(), WalkError> {
        let (root, tree) = self.scan()?;
        if let Some(history) = &mut watcher.history {
            let known = if history.check_index() { &watcher.tree } else { &Tree::default() };
            history.update(&root, &known.differences(&tree));
        }
        watcher.tree = tree;
        Ok(())
    }

    /// Ends the watch, unless it `goes_on`. The history needs to lead only to `states` from now on.
    pub fn finish(&self, states: &[Serial], goes_on: bool) -> Option<Findings> {
        let Watcher { tree, watch, history } = &mut *self.watcher.lock();
        let (state, began) = if goes_on { watch.clone() } else { watch.take() }?;
        let scanned = began.and_then(|()| self.scan());
        let uploads = std::mem::replace(&mut *self.folder.uploads.lock(), goes_on.then(Default::default));
        let is_upload = |it: &Difference| {
            it.after.is_some() && uploads.as_ref().and_then(|all| all.get(&it.path)) == it.after.as_ref()
        };

        let unwatched = || Version::Unkept(Why::Unwatched);
        let mut edits = BTreeMap::from([(".".into(), Edit { before: unwatched(), after: unwatched(), gap: None })]);
        let changes = scanned.map(|(root, after)| {
            let mut differences = tree.differences(&after);
            edits = history.as_mut().map(|history| history.update(&root, &differences)).unwrap_or_default();
            differences.extract_if(.., |it| is_upload(it)).for_each(|upload| _ = edits.remove(&upload.path));
            edits.retain(|path, edit| !edit.is_empty() && tree.both_see(&after, path));
            std::mem::replace(tree, after).report(tree, &differences)
        });
        let unkept = history.as_mut().map(|history| {
            history.push(state, edits);
            history.commit(states);
            history.take_unkept()
        });
        Some(Findings { changes, unkept: unkept.unwrap_or_default() })
    }

    /// Gives the files what they had in the state `target`, of which the last of `states` is now a repeat.
    pub fn check_out(&self, target: Serial, states: &[Serial], being_written: &[u64]) -> Option<UndoneFiles> {
        let mut watcher = self.watcher.lock();
        let (history, present) = watcher.history.as_mut().zip(states.last())?;
        let outcome = self.folder.open().map(|root| history.check_out(&root, target, *present, being_written));
        history.commit(states);
        Some(outcome.unwrap_or_else(nothing_done))
    }

    /// Fills the folder of `fork` with these files, as they were in the state `at` if the history knows that.
    pub fn copy_to(&self, fork: &Self, at: Option<Serial>) -> io::Result<()> {
        let watcher = &mut *self.watcher.lock();
        // Only by its content can a file that an undo has put back be told from one that has changed.
        if self.has_history && watcher.watch.is_none() {
            self.catch_up(watcher).map_err(|error| io::Error::other(format!("it {error}")))?;
        }
        let known = |path: &str, stat: &Stat| {
            let (indexed, version) = watcher.history.as_ref()?.index().get(path)?;
            (indexed == stat).then(|| version.clone())
        };
        let origin = Origin::copy(&self.folder.open()?, &self.folder.path, fork.folder.clone(), known)?;
        if let Some((history, at)) = watcher.history.as_ref().zip(at) {
            history.rewind(&fork.folder.open()?, at);
        }
        fork.origin.get_or_init(|| Arc::new(origin));
        Ok(())
    }

    /// What has changed since these files were copied. Nothing if they are no copy.
    pub fn offer(&self) -> io::Result<Option<Offer>> {
        self.origin.get().map(Origin::offer).transpose()
    }

    pub fn accept(&self, offer: &Offer, being_written: &[u64]) -> UndoneFiles {
        self.folder.open().and_then(|root| offer.accept(&root, being_written)).unwrap_or_else(nothing_done)
    }
}

fn nothing_done(error: io::Error) -> UndoneFiles {
    let mut outcome = UndoneFiles::default();
    outcome.keep(".", error);
    outcome
}
