//! The process that runs one script, and the spares that wait for the next.

use std::cell::RefCell;
use std::future::poll_fn;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use tokio_util::task::TaskTracker;

use super::engine::Options;
use super::protocol::{FromGuest, ToGuest};
use super::record::{Failure, Language};
use crate::cache::user_cache_or_nowhere;
use crate::frame::{Frame, FrameError};
use crate::log::OrWarn;
use crate::output::{Decoder, Stream};
use crate::placement::Interpreter;
use crate::process::{Exit, FromSupervisor, Incoming, Peer, Process, SWEEP_WAIT, Settings, ToSupervisor};
use crate::runtime::clock::timeout;
use crate::sys::Command;

/// What comes from a guest.
pub enum Heard {
    Message(FromGuest, Bytes),
    /// What was written to the real stdout or stderr.
    Printed(String),
    /// It sent this in place of a message.
    Garbled(FrameError),
    /// It is dead.
    Lost,
}

/// Dropping it ends its process, and all that it started.
pub struct Guest {
    process: Option<Process>,
    /// For Python, which has a supervisor.
    interpreter: Option<Interpreter>,
    fingerprint: Option<String>,
    decoder: Decoder,
    status: Option<i32>,
    burials: TaskTracker,
}

impl Guest {
    fn spawn(language: Language, options: &Options, burials: &TaskTracker) -> Result<Self, String> {
        let (process, interpreter) = match language {
            Language::Javascript => (spawn_javascript(options)?, None),
            Language::Python => spawn_python(options).map_err(|error| error.to_string())?,
        };
        let (fingerprint, decoder, status) = Default::default();
        Ok(Self { process: Some(process), interpreter, fingerprint, decoder, status, burials: burials.clone() })
    }

    /// Names its engine. A run can be replayed only on the one that it began on.
    pub fn fingerprint(&self) -> &str {
        self.fingerprint.as_deref().unwrap_or_default()
    }

    /// Only queues it. A guest that has ended is told nothing.
    pub fn send(&mut self, header: &ToGuest<'_>, body: impl Into<Bytes>) {
        if let Some(process) = &mut self.process {
            process.send(Peer::Kernel, Frame::new(header, body));
        }
    }

    /// Also writes what is queued. It stays pending once the guest has ended.
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Heard> {
        let Some(process) = &mut self.process else { return Poll::Pending };
        Poll::Ready(match std::task::ready!(process.poll_next(context, false)) {
            Incoming::Output(_, bytes) => Heard::Printed(self.decoder.decode(&bytes, false)),
            Incoming::Frame(Peer::Supervisor, frame) => {
                self.status = exit_status(&frame).or(self.status);
                Heard::Lost
            }
            Incoming::Frame(_, frame) => {
                frame.parse().map_or_else(Heard::Garbled, |header| Heard::Message(header, frame.body))
            }
            Incoming::Corrupt(error) => Heard::Garbled(error),
            Incoming::Closed => Heard::Lost,
        })
    }

    /// What it has printed and we have not heard yet.
    pub fn last_printed(&mut self) -> String {
        let bytes = self.process.as_mut().map(|process| Stream::BOTH.map(|stream| process.fence(stream)).concat());
        self.decoder.decode(&bytes.unwrap_or_default(), true)
    }

    /// Ends a guest that was [`Heard::Lost`], and says how it went.
    pub async fn failure(&mut self) -> Failure {
        Failure::new("CrashError", format!("The script's process {}", self.exit().await.describe()))
    }

    async fn exit(&mut self) -> Exit {
        let Some(process) = self.process.take() else { return Exit::default() };
        let status = bury(process, self.interpreter.is_some()).await;
        Exit::from_status(self.status.or(status))
    }

    /// Ends it without waiting.
    pub fn end(&mut self) {
        if let Some(process) = self.process.take() {
            self.burials.spawn(bury(process, self.interpreter.is_some()));
        }
    }

    /// Whether a spare is still fit for a script.
    fn is_well(&mut self) -> bool {
        while let Poll::Ready(heard) = self.poll_next(&mut Context::from_waker(Waker::noop())) {
            match heard {
                Heard::Message(FromGuest::Ready { fingerprint }, _) => self.fingerprint = Some(fingerprint),
                Heard::Printed(_) => {}
                _ => return false,
            }
        }
        true
    }

    async fn become_ready(&mut self) -> Result<(), String> {
        let mut printed = String::new();
        while self.fingerprint.is_none() {
            match poll_fn(|context| self.poll_next(context)).await {
                Heard::Message(FromGuest::Ready { fingerprint }, _) => self.fingerprint = Some(fingerprint),
                Heard::Printed(text) => printed += &text,
                _ => {
                    printed += &self.last_printed();
                    let exit = self.exit().await;
                    return Err(match &self.interpreter {
                        Some(python) => python.ended_early(exit.code, &exit.describe(), &printed).to_string(),
                        None => format!("The JavaScript guest {}{}", exit.describe(), Interpreter::quote(&printed)),
                    });
                }
            }
        }
        // What an interpreter prints as it starts is no script's output.
        self.last_printed();
        Ok(())
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.end();
    }
}

fn spawn_javascript(options: &Options) -> Result<Process, String> {
    let command = Command {
        program: options.javascript_guest.clone(),
        arguments: Vec::new(),
        environment: [("TZ".into(), "UTC".into())].into(),
        cwd: "/".into(),
    };
    Process::spawn_local(&command, &[]).map(|(process, _)| process).map_err(|error| {
        let place = options.javascript_guest.display();
        format!("Cannot start the JavaScript guest at `{place}`: {error}\n\nhint: install ipython-provisioner again")
    })
}

fn spawn_python(options: &Options) -> Result<(Process, Option<Interpreter>), crate::error::Error> {
    let kernel = &options.python;
    let site = kernel.plain_site(&options.host_environment)?;
    let mut environment = kernel.kernel_environment(&options.host_environment);
    // The order of a set of strings, and the local time, must be those of the first attempt.
    environment.extend([("PYTHONHASHSEED".into(), "0".into()), ("TZ".into(), "UTC".into())]);
    // Free-threaded Python's allocator would map 1 GiB at its start, and hand it out unseen by the limit on the heap.
    environment.insert("MIMALLOC_ARENA_RESERVE".into(), "0".into());
    let settings = Settings {
        cache: &user_cache_or_nowhere(&options.host_environment).join("bytecode"),
        scratch: "".as_ref(),
        memory_bytes: None,
        is_offline: false,
        helpers: &[("runsScript".to_owned(), true.into())].into_iter().collect(),
        tools: "",
    };
    let (process, _) = site.spawn(&kernel.cwd, &environment, settings)?;
    Ok((process, Some(site.interpreter)))
}

fn exit_status(frame: &Frame) -> Option<i32> {
    if let Ok(FromSupervisor::Exited { status, .. }) = frame.parse() { Some(status) } else { None }
}

/// Gives the status of the process that ran the script.
async fn bury(mut process: Process, has_supervisor: bool) -> Option<i32> {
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

/// At most one for each language.
#[derive(Default)]
pub struct Spares {
    waiting: RefCell<[Option<Guest>; 2]>,
    burials: TaskTracker,
}

impl Spares {
    /// A guest that is ready for its script: the spare, or else a new one.
    pub async fn take(&self, language: Language, options: &Options) -> Result<Guest, String> {
        let mut spare = self.waiting.borrow_mut()[language as usize].take();
        let mut guest = match spare.take_if(|spare| spare.is_well()) {
            Some(spare) => spare,
            None => Guest::spawn(language, options, &self.burials)?,
        };
        let patience = options.python.startup_timeout();
        let late = || Err(format!("The script's process was not ready within {} s", patience.as_secs()));
        timeout(patience, guest.become_ready()).await.unwrap_or_else(late).map(|()| guest)
    }

    /// If one cannot be started, the run that wants it finds out why.
    pub fn refill(&self, language: Language, options: &Options) {
        let spare = &mut self.waiting.borrow_mut()[language as usize];
        // Elsewhere, a spare would hold a machine that others are waiting for.
        let is_costly = language == Language::Python && options.python.confinement.launcher.is_some();
        if spare.is_none() && !is_costly {
            // Polling also sends Python its prelude.
            *spare =
                Guest::spawn(language, options, &self.burials).or_warn("start a spare guest").take_if(Guest::is_well);
        }
    }

    /// Returns once every guest that was dropped is gone.
    pub async fn close(&self) {
        drop(self.waiting.take());
        self.burials.close();
        self.burials.wait().await;
    }
}
