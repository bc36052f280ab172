//! The task that owns a provisioner's kernels, one after another, from each start to each end.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedReceiver;
use tracing::{error, info};

use super::death::Death;
use super::files::{add_findings, finish_watch, workspace_for};
use super::notebook::Notebook;
use super::notice::Notice;
use super::options::Options;
use super::queue::{Command, KernelRun, RequestQueue};
use super::request::{Request, SeedSlot};
use super::results::Results;
use super::serve::{Server, Unanswered};
use super::start::{Start, Started};
use crate::error::{Code, Error};
use crate::events::{Event, Reply};
use crate::files::{Findings, WalkError, Workspace};
use crate::output::{Capture, OutputFolder};
use crate::packages::Installer;
use crate::placement::ProjectChoice;
use crate::runtime;
use crate::session::{End, Host, Session};
use crate::state::State;
use crate::sys::TempFolder;

pub struct Driver {
    options: Options,
    queue: Arc<RequestQueue>,
    pub host: Arc<Host>,
    pub notebook: Arc<Mutex<Notebook>>,
    pub seed: SeedSlot,
    pub project: Arc<ProjectChoice>,
    pub files: Arc<Workspace>,
    /// It is made at the first start, and removed with the provisioner.
    scratch: TempFolder,
    state: State,
    results: Results,
    /// Background output that a dead kernel left for the next result.
    background: Option<Capture>,
    unanswered: Option<Unanswered>,
}

impl Driver {
    pub fn new(mut options: Options, queue: Arc<RequestQueue>) -> Self {
        let scratch = TempFolder::new(&options.temp_dir);
        let confinement = &options.placement.confinement;
        // A sandboxed cell may read its full output, and nothing else of ours.
        let outputs = options.output_folder.take().unwrap_or_else(|| match &options.state.snapshot_dir {
            _ if confinement.sandbox.is_some() => scratch.path().join("output"),
            Some(folder) => folder.join("output"),
            None => scratch.path().into(),
        });
        let is_remote = confinement.launcher.is_some();
        if is_remote {
            options.helpers.insert("hostOutputFolder".into(), outputs.display().to_string().into());
        }
        let listener = queue.clone();
        let host = Arc::new(Host {
            data_types: options.data_types.clone(),
            events: queue.events.clone(),
            replies: Default::default(),
            installer: Installer::new(options.placement.environment.clone(), move |line| {
                listener.report_progress(&line)
            }),
            output_folder: OutputFolder::new(outputs, is_remote),
        });
        let notebook = Arc::new(Mutex::new(Notebook::new(options.temp_dir.clone())));
        let results = Results {
            host: host.clone(),
            notebook: notebook.clone(),
            cwd: options.placement.cwd.clone(),
            memory_limit: confinement.memory_bytes,
            background_chars: options.cells.output_chars(),
            predecessor: None,
            restored: None,
            resume: None,
            notices: Vec::new(),
            were_files_unknown: false,
        };
        let state = State::new(options.state.clone(), scratch.path(), options.session_id.as_deref());
        let files = Arc::new(workspace_for(&options, &state, &[scratch.path(), host.output_folder.path()]));
        let (seed, project, background, unanswered) = Default::default();
        Self { options, queue, host, notebook, seed, project, files, scratch, state, results, background, unanswered }
    }

    pub async fn run(mut self, mut commands: UnboundedReceiver<Command>) {
        let (closer, snapshot) = loop {
            let command = tokio::select! {
                biased;
                command = commands.recv() => command,
                () = self.state.advance() => continue,
            };
            match command {
                Some(Command::Run(run)) => {
                    if let Err(bug) = runtime::catching(self.run_kernel(&run)).await {
                        self.recover_from_panic(&run, &bug).await;
                    }
                }
                Some(Command::Confirm(id)) => self.queue.events.answer(id, Ok(Reply::Nothing)),
                Some(Command::Flush(id)) => {
                    self.state.flush_without_kernel().await;
                    self.queue.events.answer(id, Ok(Reply::Nothing));
                }
                Some(Command::Close { id, snapshot }) => break (id, snapshot),
                None => break (None, false),
            }
        };
        self.notebook.lock().give_up(Error::Disposed);
        if snapshot {
            self.state.flush_without_kernel().await;
        }
        self.state.end_all_copies().await;
        let files = (self.state, self.seed.lock().take(), self.scratch);
        runtime::blocking(move || drop(files)).await;
        commands.close();
        let waiting = std::iter::from_fn(|| commands.try_recv().ok()).filter_map(|command| match command {
            Command::Confirm(id) | Command::Flush(id) => Some(id),
            Command::Run(_) | Command::Close { .. } => None,
        });
        closer.into_iter().chain(waiting).for_each(|id| self.queue.events.answer(id, Ok(Reply::Nothing)));
    }

    async fn run_kernel(&mut self, run: &KernelRun) {
        let Some(mut session) = self.start(run).await else { return };
        let Self { options, queue, state, files, results, unanswered, scratch, .. } = self;
        let (scratch, pid) = (scratch.path(), session.pid);
        let mut server =
            Server { session: &mut session, run, options, queue, state, files, results, unanswered, scratch, pid };
        let mut end = tokio::select! {
            biased;
            () = run.killed.cancelled() => End::Killed,
            end = runtime::catching(server.serve()) => end.unwrap_or_else(End::Bug),
        };
        self.queue.ended(run, None);
        if end == End::Died && !session.wait_for_exit().await {
            end = End::HungUp;
        }
        self.handle_exit(run, session, end).await;
    }

    /// If it gives nothing, those who waited have been answered.
    async fn start(&mut self, run: &KernelRun) -> Option<Session> {
        // A kernel can run without it. Whatever needs the folder says why it cannot be written.
        if let Err(error) = self.scratch.create() {
            tracing::warn!(%error, "cannot make the temporary folder");
        }
        let previous = self.results.predecessor.as_ref().map(|death| &death.end);
        info!(?previous, "starting a kernel");
        let mut background = Some(self.background.take().unwrap_or_else(|| self.results.new_background()));
        let Self { options, queue, host, state, scratch, .. } = self;
        let mut start =
            Start { run, options, queue, host, state, scratch: scratch.path(), background: &mut background };
        let started = start.run(&self.seed, &self.project).await;
        self.background = background;
        match started {
            Ok(Some(Started { session, mut restored })) => {
                info!(pid = session.pid, "the kernel is ready");
                self.queue.set_execution_count(self.queue.execution_count().max(self.state.last_cell()));
                self.queue.started(run, session.local_pid(), restored.as_ref().map(|it| it.report.clone()));
                // A model need not hear of a name that `bootstrapCode` has bound again.
                if let Some(restored) = &mut restored {
                    restored.report.failed.retain(|loss| !session.names.contains(&loss.name));
                }
                let missing = std::mem::take(&mut self.state.missing_cells);
                self.results.note_start(restored, self.state.last_finished_cell(), missing);
                return Some(session);
            }
            Ok(None) => info!("the start was cancelled"),
            // The message may quote `bootstrapCode`.
            Err(_) => info!("the start failed"),
        }
        self.state.record_end(None, false).await;
        self.queue.ended(run, started.err());
        None
    }

    /// Answers all who wait. The session went with the panic, and its supervisor cleans up by itself.
    async fn recover_from_panic(&mut self, run: &KernelRun, bug: &str) {
        error!(bug, "a kernel was lost");
        let error = Error::failed(Code::Internal, format!("The Python kernel was lost to {bug}"));
        if let Some(Unanswered::Cell(Request { id, .. }, _) | Unanswered::Other(id, _)) = self.unanswered.take() {
            self.queue.events.answer(id, Err(error.clone()));
        }
        self.queue.ended(run, Some(error));
        self.state.end_all_copies().await;
        self.state.record_end(None, false).await;
    }

    /// Ends the session's processes, and answers the request that it was working on.
    async fn handle_exit(&mut self, run: &KernelRun, session: Session, end: End) {
        let left = self.state.end_session(session, end).await;
        let culprit = self.state.take_culprit();
        // While the store is still locked.
        let findings = finish_watch(&self.files, &self.state, false).await;
        info!(end = ?left.end, exit = ?left.exit, "the kernel has ended");
        let (mut active, mut background) = (left.active, left.background);
        // The kernel died while idle, a moment before we knew. The cell has not run, so the next kernel can run it.
        let can_retry = left.never_begun
            && left.end == End::Died
            && active.as_ref().is_some_and(|active| active.stop.reason().is_none())
            && matches!(&self.unanswered, Some(Unanswered::Cell(request, _)) if !request.is_retry);
        let is_crash = !matches!(left.end, End::Killed | End::ShutDown);
        if let (true, Some(Unanswered::Cell(_, sent))) = (can_retry, &self.unanswered) {
            self.state.record_beginning(sent.number - 1);
        }
        let last_cell = self.state.last_finished_cell();
        let saved = self.state.record_end(left.dead_cell.filter(|_| !can_retry), is_crash).await;
        if left.end == End::ShutDown {
            self.state.end_all_copies().await;
        }
        let death = Death {
            end: left.end,
            exit: left.exit,
            crash_report: left.crash_report,
            culprit,
            last_cell,
            names: left.names,
            saved,
        };
        if is_crash {
            self.queue.events.push(Event::Crashed { cause: death.cause(), exit: death.exit.clone() }, 0);
        }
        // After a final shutdown, no result is left that could carry it.
        if death.culprit.is_some() && run.shutdown.get().is_some_and(|(how, _)| how.is_final && how.snapshot) {
            self.queue.events.push(Event::Warning { message: Notice::Killed(&death).to_string() }, 0);
        }
        match self.unanswered.take() {
            Some(Unanswered::Cell(request, sent)) => match active.take_if(|_| !can_retry) {
                Some(active) => {
                    let mut cell = self.results.finish(&sent, active, Some(&death), &mut background);
                    // No kernel is left that could list a folder on another machine.
                    let unknown = || Findings { changes: Err(WalkError::Unreadable), unkept: Vec::new() };
                    if let Some(findings) = findings.or_else(|| sent.reports_files.then(unknown)) {
                        add_findings(&mut cell, findings, sent.reports_files, &mut self.results.were_files_unknown);
                    }
                    self.queue.events.answer(request.id, Ok(Reply::Cell(cell)));
                }
                None => {
                    self.queue.set_execution_count(sent.number - 1);
                    self.queue.put_back(Request { is_retry: true, ..request });
                }
            },
            Some(Unanswered::Other(id, answer)) => self.queue.events.answer(id, answer),
            None => {}
        }
        active.into_iter().for_each(|active| active.capture.pass_to(&mut background));
        self.background = Some(background);
        // If two kernels die before a result reports it, report the first: the variables were lost then.
        self.results.predecessor.get_or_insert(death);
    }
}
