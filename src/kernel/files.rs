//! The part that files take in requests: what a cell did to them, and taking them along in an undo, a fork or an adoption.

use std::sync::Arc;

use serde::Deserialize;

use super::notice::Notice;
use super::options::Options;
use super::results::add_notice;
use super::serve::Server;
use crate::error::{Code, Error};
use crate::events::{CellResult, Reply, RequestId};
use crate::files::{FileHistory, Findings, Folder, Listing, MAX_ENTRIES, Offer, Scope, Tree, Walk, WalkError};
use crate::files::{Workspace, settling_time};
use crate::runtime::blocking;
use crate::session::{End, Fault, Task};
use crate::state::State;
use crate::store::Serial;
use crate::types::{KeptFile, UndoneFiles};

/// What becomes of the files when a state goes to another provisioner.
pub enum Handover {
    /// That provisioner gets a copy of them.
    Copy(Arc<Workspace>),
    /// It gets what has changed since they were copied.
    Changes,
}

/// What a cell's files will be compared with.
pub(super) enum Baseline {
    Unwanted,
    /// The workspace has it, and has named these files as too large for the history.
    Local(Vec<KeptFile>),
    Remote(Result<Tree, WalkError>),
}

/// The answer of `prelude/remote_files.py`.
#[derive(Deserialize)]
struct RemoteLevel {
    listings: Vec<Option<Listing>>,
    /// By the far side's clock.
    now: i64,
}

/// `private` are the folders of our own, which may lie under the working directory.
pub(super) fn workspace_for(options: &Options, state: &State, private: &[&std::path::Path]) -> Workspace {
    let (cwd, sandbox) = (&options.placement.cwd, options.placement.confinement.sandbox.as_ref());
    let hidden = sandbox.into_iter().flat_map(|it| it.hide.iter().chain(&it.reserve)).cloned();
    let hidden = hidden.chain(private.iter().copied().chain([state.folder()]).map(Into::into)).collect();
    let path = sandbox.and_then(|it| it.cwd_source.clone()).unwrap_or_else(|| cwd.clone());
    let history = options.state.follows_files.then(|| {
        let (limits, is_durable) = (&options.state, options.state.snapshot_dir.is_some());
        FileHistory::new(state.folder().join("files"), is_durable, limits.file_limit(), limits.total_limit())
    });
    Workspace::new(Folder::new(path, cwd.clone(), hidden), history)
}

/// Gives nothing if the folder was not being watched.
pub(super) async fn finish_watch(files: &Arc<Workspace>, state: &State, goes_on: bool) -> Option<Findings> {
    if !files.is_watching() {
        return None;
    }
    let (files, states) = (files.clone(), state.serials());
    blocking(move || files.finish(&states, goes_on)).await
}

/// `was_unknown` says whether the last result has told already that the folder cannot be watched.
pub(super) fn add_findings(cell: &mut CellResult, findings: Findings, is_reported: bool, was_unknown: &mut bool) {
    if !findings.unkept.is_empty() {
        add_notice(cell, &Notice::FilesNotKept(&findings.unkept));
    }
    match (std::mem::replace(was_unknown, findings.changes.is_err()), findings.changes) {
        (_, Ok(changes)) => cell.files = is_reported.then_some(changes),
        (was_told, Err(cause)) => {
            if !was_told {
                add_notice(cell, &Notice::FilesUnknown(&cause));
            }
            cell.files_unknown = Some(format!("the folder {cause}"));
        }
    }
}

fn failed(action: &str, error: impl std::fmt::Display) -> Error {
    Error::failed(Code::FileFailed, format!("Cannot {action}: {error}"))
}

impl Server<'_> {
    async fn on_files<T: Send + 'static>(&self, work: impl FnOnce(&Workspace) -> T + Send + 'static) -> T {
        let files = self.files.clone();
        blocking(move || work(&files)).await
    }

    pub(super) async fn resume_files(&mut self) {
        if self.files.has_history {
            let present = self.state.present_serial();
            self.on_files(move |files| files.resume(present)).await;
        }
    }

    /// Call it just before a cell is sent.
    pub(super) async fn watch_cell(&mut self, id: RequestId, is_reported: bool) -> Result<Baseline, End> {
        Ok(match self.session.is_remote() {
            _ if !is_reported && !self.files.has_history => Baseline::Unwanted,
            true => Baseline::Remote(self.scan_remote(id).await?),
            false => {
                let state = self.state.present_serial() + 1;
                Baseline::Local(self.on_files(move |files| files.begin(state)).await)
            }
        })
    }

    pub(super) async fn files_of_cell(&mut self, id: RequestId, baseline: Baseline) -> Result<Option<Findings>, End> {
        let is_running = self.session.running_cell.is_some();
        let changes = match baseline {
            Baseline::Unwanted => return Ok(None),
            // What a cell that will not stop goes on to do is still that cell's to undo.
            Baseline::Local(_) => {
                return Ok(finish_watch(self.files, self.state, is_running && self.files.has_history).await);
            }
            Baseline::Remote(Err(error)) => Err(error),
            Baseline::Remote(Ok(_)) if is_running => Err(WalkError::Unreadable),
            Baseline::Remote(Ok(before)) => {
                self.scan_remote(id).await?.map(|after| before.report(&after, &before.differences(&after)))
            }
        };
        Ok(Some(Findings { changes, unkept: Vec::new() }))
    }

    async fn scan_remote(&mut self, id: RequestId) -> Result<Result<Tree, WalkError>, End> {
        if let Err(error) = self.files.check_rested() {
            return Ok(Err(error));
        }
        let walked = self.walk_remote(id, "", Scope::Unignored).await?;
        self.files.note_walk(&walked);
        if let Some(wait) = walked.as_ref().ok().map(|(tree, now)| settling_time(tree, *now)).filter(|it| !it.is_zero())
        {
            tokio::time::sleep(wait).await;
        }
        Ok(walked.map(|(tree, _)| tree))
    }

    /// Also gives the time on the far side.
    async fn walk_remote(
        &mut self,
        id: RequestId,
        start: &str,
        scope: Scope,
    ) -> Result<Result<(Tree, i64), WalkError>, End> {
        // An aborted cell's result lists its files too, so only an abort that comes later stops this.
        let id = Some(id).filter(|&id| !self.queue.is_aborted(id));
        let (mut walk, mut now) = (Walk::new(start, scope, Vec::new()), 0);
        self.session.await_interrupts().await?;
        while !walk.wanted().is_empty() {
            let order = serde_json::json!({ "folders": walk.wanted(), "most": MAX_ENTRIES + 1 }).to_string();
            self.session.begin_step(&Task::Invoke { function: "remote_files.list_level" }, false, order);
            self.follow(id).await?;
            let answer = self.session.finish_step().and_then(|answer| answer.done.value);
            let Some(level) = answer.and_then(|json| serde_json::from_str::<RemoteLevel>(&json).ok()) else {
                return Ok(Err(WalkError::Unreadable));
            };
            now = level.now;
            if let Err(error) = walk.take(level.listings) {
                return Ok(Err(error));
            }
        }
        Ok(Ok((walk.finish(), now)))
    }

    pub(super) async fn list_remote_files(
        &mut self,
        id: RequestId,
        folder: &str,
        scope: Scope,
    ) -> Result<Reply, Fault> {
        let walked = self.walk_remote(id, folder, scope).await?;
        Ok(Reply::Json(walked.map_err(|error| Error::failed(Code::FileFailed, format!("it {error}")))?.0.to_json()))
    }

    /// Call it before the kernel leaves its state. The buffers that it then flushes hold the work of that state's cells.
    pub(super) async fn watch_departure(&mut self) {
        if self.files.has_history {
            let present = self.state.present_serial();
            self.on_files(move |files| files.begin(present)).await;
        }
    }

    /// Call it once the kernel has returned to the state `target`, or with none, has failed to.
    pub(super) async fn check_out_files(&mut self, target: Option<Serial>) -> Result<Option<UndoneFiles>, End> {
        let Some(target) = target.filter(|_| self.files.has_history) else {
            finish_watch(self.files, self.state, false).await;
            return Ok(None);
        };
        let being_written = self.files_being_written().await?;
        let (mut states, files) = (self.state.serials(), self.files.clone());
        // The history may have let go of it, now that the present state repeats it.
        states.insert(0, target);
        Ok(blocking(move || {
            files.finish(&states, false);
            files.check_out(target, &states, &being_written)
        })
        .await)
    }

    async fn files_being_written(&mut self) -> Result<Vec<u64>, End> {
        let task = Task::Invoke { function: "checkpoint.arrival.files_being_written" };
        let answer = Fault::split(self.session.step(&task, false, "null").await)?.ok();
        Ok(answer.and_then(|answer| serde_json::from_str(&answer.done.value?).ok()).unwrap_or_default())
    }

    pub(super) async fn hand_files_over(&mut self, how: Handover, at: Option<Serial>) -> Result<Option<Offer>, Error> {
        self.on_files(move |files| match how {
            Handover::Copy(fork) => {
                files.copy_to(&fork, at).map(|()| None).map_err(|it| failed("copy the kernel's folder", it))
            }
            Handover::Changes => files.offer().map_err(|error| failed("adopt the fork's folder", error)),
        })
        .await
    }

    /// Call it once the adoption is in the history, as the present state.
    pub(super) async fn accept_files(&mut self, offer: Offer) -> Result<UndoneFiles, End> {
        let being_written = self.files_being_written().await?;
        let (present, states) = (self.state.present_serial(), self.state.serials());
        let accept = move |files: &Workspace| {
            files.has_history.then(|| files.begin(present));
            let outcome = files.accept(&offer, &being_written);
            files.finish(&states, false);
            outcome
        };
        Ok(self.on_files(accept).await)
    }
}
