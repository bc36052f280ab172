//! The entry to code mode. It runs on a thread of its own, so that waiting for the journal's disk never delays a
//! kernel.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use serde::Deserialize;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::{JoinError, JoinSet, LocalSet};

use super::conversations::Conversations;
use super::guest::Spares;
use super::host::{Answer, Event, Host, RequestId};
use super::journal::Journal;
use super::record::{CallResult, Language, Millis};
use super::run::{self, RunMessage, RunRequest};
use crate::error::{Code, Error, Problem};
use crate::placement::PlacementOptions;
use crate::types::Variables;

/// The options of a `CodeMode`. TypeScript has checked their types and ranges.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Options {
    pub journal: JournalOption,
    /// Whether to sync the journal to disk before launching a tool that must not run twice.
    pub syncs: bool,
    pub memory_limit_bytes: usize,
    pub busy_limit_ms: u64,
    /// Where the folders of results go.
    pub output_dir: PathBuf,
    pub javascript_guest: PathBuf,
    /// Python is found and started as a kernel's is.
    pub python: PlacementOptions,
    #[serde(deserialize_with = "crate::sys::read_variables")]
    pub host_environment: Variables,
}

/// Where the journal is.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum JournalOption {
    Memory,
    File(PathBuf),
    /// A store that the host implements in JavaScript.
    HostStore,
}

/// All that the host can tell the engine.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Command {
    Request(RequestId, Request),
    /// A tool that this run called has finished.
    Finished(RequestId, CallResult),
    Abort(RequestId),
    /// Rejects that run, and leaves it resumable.
    Suspend(RequestId),
    /// The host's store has answered, with JSON or an error's message.
    Stored(u32, Result<String, String>),
    Close(RequestId),
}

/// A command that gets an answer: it is resolved or rejected exactly once.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Request {
    Run(Box<RunRequest>),
    Pending,
    Forget(String),
    /// Forgets the finished runs whose records are all older than this.
    Expire(Millis),
    Fork {
        from: String,
        to: String,
        before: Option<String>,
    },
}

/// What the runs share.
pub struct Shared {
    pub options: Options,
    pub host: Rc<Host>,
    pub conversations: Conversations,
    pub spares: Spares,
    journal: RefCell<Option<Rc<Journal>>>,
    runs: RefCell<HashMap<RequestId, UnboundedSender<RunMessage>>>,
}

/// A handle to the engine's thread. Dropping it stops the thread and kills its guests.
pub struct Engine(UnboundedSender<Command>);

impl Engine {
    /// `listener` gets each event as JSON, on the engine's thread. It must not block.
    pub fn new(options: Options, listener: impl Fn(String) + Send + 'static) -> std::io::Result<Self> {
        let (sender, commands) = unbounded_channel();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::Builder::new().name("code-mode".into()).spawn(move || {
            let (conversations, spares, journal, runs) = Default::default();
            let host = Rc::new(Host::new(Box::new(listener)));
            let shared = Shared { options, host, conversations, spares, journal, runs };
            LocalSet::new().block_on(&runtime, serve(Rc::new(shared), commands));
        })?;
        Ok(Self(sender))
    }

    /// Never waits. After a [`Command::Close`] it does nothing.
    pub fn send(&self, command: Command) {
        if self.0.send(command).is_err() {
            tracing::debug!("ignored a command, since code mode is closed");
        }
    }
}

async fn serve(shared: Rc<Shared>, mut commands: UnboundedReceiver<Command>) {
    shared.spares.refill(Language::Javascript, &shared.options);
    let (mut tasks, mut requests) = (JoinSet::new(), HashMap::<_, (RequestId, tokio::task::AbortHandle)>::new());
    let reject = |request, error: Error| shared.host.emit(&Event::Rejected { request, error: error.into() });
    // A run that has just ended has no receiver, and no use for the message.
    let send_to_run = |request, message| _ = shared.runs.borrow().get(&request).map(|run| run.send(message));
    let close_request = loop {
        let command = tokio::select! {
            biased;
            Some(ended) = tasks.join_next_with_id() => {
                let task = ended.as_ref().map_or_else(|error| error.id(), |(task, ())| *task);
                let (request, _) = requests.remove(&task).expect("every task is a request's");
                shared.runs.borrow_mut().remove(&request);
                if let Err(error) = ended {
                    reject(request, unanswered(request, &error));
                }
                continue;
            }
            command = commands.recv() => command,
        };
        match command {
            Some(Command::Request(request, what)) => {
                let (sender, inbox) = unbounded_channel();
                shared.runs.borrow_mut().insert(request, sender);
                let task = tasks.spawn_local(answer(shared.clone(), request, what, inbox));
                requests.insert(task.id(), (request, task));
            }
            Some(Command::Finished(request, result)) => send_to_run(request, RunMessage::Finished(result)),
            Some(Command::Abort(request)) => send_to_run(request, RunMessage::Aborted),
            Some(Command::Suspend(request)) => {
                requests.values().filter(|(each, _)| *each == request).for_each(|(_, task)| task.abort());
            }
            Some(Command::Stored(ticket, answer)) => shared.host.answered(ticket, answer),
            Some(Command::Close(request)) => break Some(request),
            None => break None,
        }
    };
    tasks.shutdown().await;
    let hints = &["a run that was under way can be resumed from its journal"];
    let closed = Error::Failed(Problem::new(Code::Disposed, "Code mode has been closed", hints));
    requests.values().for_each(|(request, _)| reject(*request, closed.clone()));
    shared.spares.close().await;
    shared.journal.take();
    close_request
        .into_iter()
        .for_each(|request| shared.host.emit(&Event::Resolved { request, value: Answer::Nothing }));
}

/// The error for a request whose task ended without answering it.
fn unanswered(request: RequestId, error: &JoinError) -> Error {
    if error.is_cancelled() {
        return Error::failed(Code::RunSuspended, "The run was suspended, and can be resumed");
    }
    tracing::error!(request, "a request of code mode panicked");
    Error::failed(Code::Internal, format!("Code mode failed: {error}"))
}

async fn answer(shared: Rc<Shared>, request: RequestId, what: Request, inbox: UnboundedReceiver<RunMessage>) {
    let mut used = None;
    let answered = async {
        let journal = shared.journal()?;
        match what {
            Request::Run(spec) => {
                run::run(&shared, &journal, request, *spec, inbox, &mut used).await.map(Answer::Result)
            }
            Request::Pending => journal.runs(false).await.map(Answer::RunIds),
            Request::Expire(before) => run::expire(&journal, before).await.map(|()| Answer::Nothing),
            Request::Forget(run_id) => run::forget(&journal, &run_id).await.map(|()| Answer::Nothing),
            Request::Fork { from, to, before } => {
                shared.conversations.fork(&journal, &from, &to, before.as_deref()).await.map(|()| Answer::Nothing)
            }
        }
    };
    shared.host.emit(&match answered.await {
        Ok(value) => Event::Resolved { request, value },
        Err(error) => Event::Rejected { request, error: error.into() },
    });
    // Start the next spare guest only now, so that it does not compete with the run for the CPU.
    used.into_iter().for_each(|language| shared.spares.refill(language, &shared.options));
}

impl Shared {
    /// The journal, which is opened on first use. If that fails, the next request tries again.
    fn journal(&self) -> Result<Rc<Journal>, Error> {
        let mut open = self.journal.borrow_mut();
        let journal = match (open.take(), &self.options.journal) {
            (Some(journal), _) => journal,
            (None, JournalOption::Memory) => Journal::open(None)?.into(),
            (None, JournalOption::File(path)) => Journal::open(Some(path))?.into(),
            (None, JournalOption::HostStore) => Journal::HostStore(self.host.clone()).into(),
        };
        Ok(open.insert(journal).clone())
    }
}
