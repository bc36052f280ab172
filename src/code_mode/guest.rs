//! Guests: the processes that each execute one script. A spare is started ahead of time, so that a run need not wait
//! for one.

use std::cell::RefCell;
use std::future::poll_fn;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use tokio_util::task::TaskTracker;

use super::engine::Options;
use super::protocol::{FromGuest, ToGuest};
use super::record::{Failure, Language};
use crate::cache::user_cache_or_nowhere;
use crate::error::{Code, Error};
use crate::frame::{Frame, FrameError};
use crate::log::OrWarn;
use crate::output::{Decoder, Stream};
use crate::placement::Interpreter;
use crate::process::{Exit, Incoming, Peer, Process, SWEEP_WAIT, Settings};
use crate::runtime::clock::timeout;
use crate::sys::{Command, Supervision};
use crate::types::{FromSupervisor, ToSupervisor};

/// What comes from a guest.
pub enum GuestEvent {
    Message(FromGuest, Bytes),
    /// What was written to the real stdout or stderr.
    Printed(String),
    /// The guest sent something that is not a message.
    Malformed(FrameError),
    /// The guest's process has died.
    Exited,
}

/// Dropping a guest kills its process and all of that process's descendants.
pub struct Guest {
    process: Option<Process>,
    /// `None` for JavaScript. Only a Python guest runs under a supervisor.
    interpreter: Option<Interpreter>,
    fingerprint: Option<String>,
    decoder: Decoder,
    status: Option<i32>,
    terminations: TaskTracker,
}

impl Guest {
    fn spawn(language: Language, options: &Options, terminations: TaskTracker) -> Result<Self, Error> {
        let (process, interpreter) = match language {
            Language::Javascript => (spawn_javascript(options)?, None),
            Language::Python => spawn_python(options)?,
        };
        let (fingerprint, decoder, status) = Default::default();
        Ok(Self { process: Some(process), interpreter, fingerprint, decoder, status, terminations })
    }

    /// Names the guest's language and version. A run can be replayed only by a guest with the fingerprint that it began
    /// with.
    pub fn fingerprint(&self) -> &str {
        self.fingerprint.as_deref().unwrap_or_default()
    }

    /// Queues a message, which [`Self::poll_next`] writes. Does nothing once the guest has ended.
    pub fn send(&mut self, header: &ToGuest<'_>, body: impl Into<Bytes>) {
        if let Some(process) = &mut self.process {
            process.send(Peer::Kernel, Frame::new(header, body));
        }
    }

    /// The guest's next event. Polling also writes queued messages. It stays pending once the guest has ended.
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<GuestEvent> {
        let Some(process) = &mut self.process else { return Poll::Pending };
        Poll::Ready(match std::task::ready!(process.poll_next(context, false)) {
            Incoming::Output(_, bytes) => GuestEvent::Printed(self.decoder.decode(&bytes, false)),
            Incoming::Frame(Peer::Supervisor, frame) => {
                self.status = exit_status(&frame).or(self.status);
                GuestEvent::Exited
            }
            Incoming::Frame(_, frame) => {
                frame.parse().map_or_else(GuestEvent::Malformed, |header| GuestEvent::Message(header, frame.body))
            }
            Incoming::Corrupt(error) => GuestEvent::Malformed(error),
            Incoming::Closed => GuestEvent::Exited,
        })
    }

    /// Takes the output that is still in the guest's pipes.
    pub fn take_printed(&mut self) -> String {
        let bytes = self.process.as_mut().map(|process| Stream::BOTH.map(|stream| process.fence(stream)).concat());
        self.decoder.decode(&bytes.unwrap_or_default(), true)
    }

    /// Reaps a guest after [`GuestEvent::Exited`], and describes how it exited.
    pub async fn failure(&mut self) -> Failure {
        Failure::new("CrashError", format!("The script's process {}", self.exit().await.describe()))
    }

    async fn exit(&mut self) -> Exit {
        let Some(process) = self.process.take() else { return Exit::default() };
        let status = terminate(process, self.interpreter.is_some()).await;
        Exit::from_status(self.status.or(status))
    }

    /// Kills the guest in the background.
    pub fn end(&mut self) {
        if let Some(process) = self.process.take() {
            self.terminations.spawn(terminate(process, self.interpreter.is_some()));
        }
    }

    /// Whether a spare is still alive and able to take a script.
    fn is_healthy(&mut self) -> bool {
        while let Poll::Ready(event) = self.poll_next(&mut Context::from_waker(Waker::noop())) {
            match event {
                GuestEvent::Message(FromGuest::Ready { fingerprint }, _) => self.fingerprint = Some(fingerprint),
                GuestEvent::Printed(_) => {}
                _ => return false,
            }
        }
        true
    }

    async fn wait_until_ready(&mut self) -> Result<(), Error> {
        let mut printed = String::new();
        while self.fingerprint.is_none() {
            match poll_fn(|context| self.poll_next(context)).await {
                GuestEvent::Message(FromGuest::Ready { fingerprint }, _) => self.fingerprint = Some(fingerprint),
                GuestEvent::Printed(text) => printed += &text,
                _ => {
                    printed += &self.take_printed();
                    let exit = self.exit().await;
                    return Err(match &self.interpreter {
                        Some(python) => python.ended_early(exit.code, &exit.describe(), &printed),
                        None => not_started(format!(
                            "The JavaScript guest {}{}",
                            exit.describe(),
                            Interpreter::quote(&printed)
                        )),
                    });
                }
            }
        }
        // What an interpreter prints as it starts is no script's output.
        self.take_printed();
        Ok(())
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.end();
    }
}

fn not_started(text: String) -> Error {
    Error::start(Code::StartFailed, text, &[])
}

fn spawn_javascript(options: &Options) -> Result<Process, Error> {
    let command = Command {
        program: options.javascript_guest.clone(),
        arguments: Vec::new(),
        environment: [("TZ".into(), "UTC".into())].into(),
        cwd: options.javascript_guest.ancestors().last().unwrap_or("/".as_ref()).into(),
    };
    Process::spawn_local(&command, Supervision::default()).map(|(process, _)| process).map_err(|error| {
        let place = options.javascript_guest.display();
        let text = format!("Cannot start the JavaScript guest at `{place}`: {error}");
        Error::start(Code::StartFailed, text, &["install ipython-provisioner again"])
    })
}

fn spawn_python(options: &Options) -> Result<(Process, Option<Interpreter>), Error> {
    let kernel = &options.python;
    let target = kernel.resolve_plain(&options.host_environment)?;
    let mut environment = kernel.kernel_environment(&options.host_environment);
    // The order of a set of strings, and the local time, must be those of the first attempt.
    environment.extend([("PYTHONHASHSEED".into(), "0".into()), ("TZ".into(), "UTC".into())]);
    // Free-threaded Python's allocator would map 1 GiB at its start, and hand it out unseen by the limit on the heap.
    environment.insert("MIMALLOC_ARENA_RESERVE".into(), "0".into());
    let settings = Settings {
        cache: &user_cache_or_nowhere(&options.host_environment).join("bytecode"),
        scratch: "".as_ref(),
        memory_bytes: None,
        processes: None,
        is_offline: false,
        helpers: &[("runsScript".to_owned(), true.into())].into_iter().collect(),
        tools: "",
    };
    let (process, _) = target.spawn(&kernel.cwd, &environment, settings)?;
    Ok((process, Some(target.interpreter)))
}

fn exit_status(frame: &Frame) -> Option<i32> {
    if let Ok(FromSupervisor::Exited { status, .. }) = frame.parse() { Some(status) } else { None }
}

/// Kills a guest and its descendants, and returns the exit status of the process that ran the script.
async fn terminate(mut process: Process, has_supervisor: bool) -> Option<i32> {
    let (mut status, mut is_swept) = (None, !has_supervisor);
    if has_supervisor {
        process.send(Peer::Supervisor, Frame::new(&ToSupervisor::End, ""));
        let sweep = async {
            while process.is_open(Peer::Supervisor) {
                if let Incoming::Frame(_, frame) = poll_fn(|context| process.poll_next(context, true)).await {
                    is_swept |= matches!(frame.parse(), Ok(FromSupervisor::Swept));
                    status = status.or(exit_status(&frame));
                }
            }
        };
        if timeout(SWEEP_WAIT, sweep).await.is_none() {
            tracing::warn!("the supervisor of a guest did not exit in time");
        }
    }
    status.or(process.reap(is_swept).await)
}

/// The guests that were started ahead of time: at most one for each language.
#[derive(Default)]
pub struct Spares {
    waiting: RefCell<[Option<Guest>; 2]>,
    terminations: TaskTracker,
}

impl Spares {
    /// A guest that is ready for its script: the spare, or else a new one.
    pub async fn take(&self, language: Language, options: &Options) -> Result<Guest, Error> {
        let mut spare = self.waiting.borrow_mut()[language as usize].take();
        let mut guest = match spare.take_if(|spare| spare.is_healthy()) {
            Some(spare) => spare,
            None => Guest::spawn(language, options, self.terminations.clone())?,
        };
        let limit = options.python.startup_timeout();
        let late = || Err(not_started(format!("The script's process was not ready within {} s", limit.as_secs())));
        timeout(limit, guest.wait_until_ready()).await.unwrap_or_else(late).map(|()| guest)
    }

    /// Starts a spare unless there is one. A failure is only logged: the next run tries again, and reports it.
    pub fn refill(&self, language: Language, options: &Options) {
        let spare = &mut self.waiting.borrow_mut()[language as usize];
        // Behind a launcher, an idle spare could occupy a node of a cluster.
        let is_costly = language == Language::Python && options.python.confinement.launcher.is_some();
        if spare.is_none() && !is_costly {
            // Polling also sends Python its prelude.
            *spare = Guest::spawn(language, options, self.terminations.clone())
                .or_warn("start a spare guest")
                .take_if(Guest::is_healthy);
        }
    }

    /// Returns once every guest that was dropped is gone.
    pub async fn close(&self) {
        drop(self.waiting.take());
        self.terminations.close();
        self.terminations.wait().await;
    }
}
