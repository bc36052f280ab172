//! The task that owns a provisioner's kernels, one after another, from each start to each end.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedReceiver;

use super::active::Active;
use super::death::{Death, End};
use super::desk::{Desk, Life, Order};
use super::notebook::Notebook;
use super::options::{Limits, Options};
use super::outbox::Reply;
use super::request::{Request, RequestId};
use super::restore::Restored;
use super::session::Remains;
use crate::error::Error;
use crate::output::{Capture, OutputFolder};
use crate::packages::Installer;
use crate::runtime;
use crate::sys::TempFolder;

/// Its work is spread over this module's neighbours: `start`, `serve`, `cell`, `save`, `restore` and `undo`.
pub struct Driver {
    pub(super) options: Options,
    pub(super) desk: Arc<Desk>,
    /// A temporary folder that goes with the provisioner. It is made at the first start.
    pub(super) scratch: PathBuf,
    /// Removes `scratch` when it is dropped.
    scratch_guard: Option<TempFolder>,
    pub(super) installer: Installer,
    pub(super) output_folder: Arc<OutputFolder>,
    pub(super) notebook: Arc<Mutex<Notebook>>,
    /// Background output that a dead kernel left for the next result.
    pub(super) background: Option<Capture>,
    /// The previous kernel, until a result of its replacement has told of it.
    pub(super) predecessor: Option<Death>,
    /// What the present kernel began with.
    pub(super) restored: Option<Restored>,
    /// Why loading each of these units cost a kernel, by form. They are not tried again.
    pub(super) poisoned: HashMap<String, String>,
    pub(super) unanswered: Option<Unanswered>,
}

/// The request that has left the queue. Whatever ends the kernel, it is answered from here.
pub(super) enum Unanswered {
    /// Its answer is made from what the session has captured.
    Cell(Request),
    /// Its answer unless a better one comes.
    Other(RequestId, Result<Reply, Error>),
}

impl Driver {
    /// How long a kernel that is on its way out may take, before it is killed.
    pub(super) const EXIT_WAIT: Duration = Duration::from_secs(1);

    pub fn new(mut options: Options, desk: Arc<Desk>) -> Self {
        let scratch_guard = TempFolder::new(&options.temp_dir);
        let scratch = scratch_guard.path().to_owned();
        // A sandboxed cell may read its full output, and nothing else of ours.
        let outputs = match &options.state.snapshot_dir {
            _ if options.placement.confinement.sandbox.is_some() => scratch.join("output"),
            Some(folder) => folder.join("output"),
            None => scratch.clone(),
        };
        let (background, predecessor, restored, poisoned, unanswered) = Default::default();
        let is_remote = options.placement.confinement.launcher.is_some();
        if is_remote {
            options.helpers.insert("hostOutputFolder".into(), outputs.display().to_string().into());
        }
        let output_folder = OutputFolder::new(outputs, is_remote);
        let listener = desk.clone();
        let installer = Installer::new(options.placement.environment.clone(), move |line| listener.progress(&line));
        Self {
            notebook: Arc::new(Mutex::new(Notebook::new(options.temp_dir.clone()))),
            options,
            desk,
            scratch,
            scratch_guard: Some(scratch_guard),
            installer,
            output_folder,
            background,
            predecessor,
            restored,
            poisoned,
            unanswered,
        }
    }

    pub async fn run(mut self, mut orders: UnboundedReceiver<Order>) {
        while let Some(order) = orders.recv().await {
            match order {
                Order::Live(life) => {
                    if let Err(bug) = runtime::catching(self.live(&life)).await {
                        self.give_up(&life, Error::Failed(format!("The Python kernel was lost to {bug}")));
                    }
                }
                Order::Confirm(id) => self.desk.outbox.settle(id, Ok(Reply::Nothing)),
                Order::Close(id) => {
                    self.notebook.lock().give_up(Error::Disposed);
                    let scratch = self.scratch_guard.take();
                    runtime::blocking(move || drop(scratch)).await;
                    orders.close();
                    id.into_iter().for_each(|id| self.desk.outbox.settle(id, Ok(Reply::Nothing)));
                }
            }
        }
    }

    async fn live(&mut self, life: &Life) {
        // A kernel can run without it. Whatever needs the folder says why it cannot be written.
        let _ = self.scratch_guard.as_mut().map(TempFolder::create);
        let mut session = match self.start(life).await {
            Ok(Some(session)) => session,
            Ok(None) => return,
            Err(error) => return self.desk.ended(life, Some(error)),
        };
        self.desk.started(life, session.local_pid(), self.restored.as_ref().map(|it| it.report.clone()));
        let mut end = tokio::select! {
            biased;
            () = life.killed.cancelled() => End::Killed,
            end = runtime::catching(self.serve(&mut session, life)) => end.unwrap_or_else(End::Bug),
        };
        self.desk.ended(life, None);
        if end == End::Died && !session.wait_for_exit(Self::EXIT_WAIT).await {
            end = End::HungUp;
        }
        if self.options.state.is_kept() && !matches!(end, End::Killed | End::ShutDown) {
            life.killed.run_until_cancelled(session.rescue_state()).await;
        }
        let mut remains = session.close(end).await;
        remains.death.saved.take_if(|_| !self.options.state.is_kept());
        self.bury(remains);
    }

    /// Answers all who wait, after a panic that took the session with it. Its supervisor sweeps up by itself.
    fn give_up(&mut self, life: &Life, error: Error) {
        if let Some(Unanswered::Cell(Request { id, .. }) | Unanswered::Other(id, _)) = self.unanswered.take() {
            self.desk.outbox.settle(id, Err(error.clone()));
        }
        self.desk.ended(life, Some(error));
    }

    fn bury(&mut self, Remains { death, active, mut background, never_begun }: Remains) {
        match (self.unanswered.take(), active) {
            (Some(Unanswered::Cell(request)), Some(active)) => {
                // The kernel died while idle, a moment before we knew. The cell has not run, so the next one can run it.
                if never_begun && death.end == End::Died && active.ladder.reason().is_none() && !request.bounced {
                    active.capture.pass_to(&mut background);
                    self.desk.set_execution_count(self.desk.execution_count() - 1);
                    self.desk.put_back(Request { bounced: true, ..request });
                } else {
                    let cell = self.cell_result(&request, active, Some(&death), &mut background);
                    self.desk.outbox.settle(request.id, Ok(Reply::Cell(cell)));
                }
            }
            (unanswered, active) => {
                active.into_iter().for_each(|active| active.capture.pass_to(&mut background));
                match unanswered {
                    Some(Unanswered::Cell(request)) => self.desk.put_back(request),
                    Some(Unanswered::Other(id, answer)) => self.desk.outbox.settle(id, answer),
                    None => {}
                }
            }
        }
        self.background = Some(background);
        // If no result has told of an earlier death, that one took the variables.
        self.predecessor.get_or_insert(death);
    }

    pub(super) fn new_active(&self, limits: &Limits) -> Active {
        Active::new(Capture::new(&self.output_folder, limits.output_chars()), limits)
    }

    pub(super) fn new_background(&self) -> Capture {
        Capture::new(&self.output_folder, self.options.cells.output_chars()).merging_streams()
    }
}
