//! A Python process and the channels to it. Nothing outside this module knows where that process runs.

pub mod boot_gate;
mod channel;
mod greeting;
mod interpreter;
mod launcher;
mod prelude;
mod relay;
mod supervisor;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::task::{Context, Poll};
use std::time::Duration;

use channel::Channel;
pub use interpreter::{Interpreter, check_folder};
use launcher::Connection;
use prelude::Bundle;
pub use prelude::{Settings, compiler, prelude_hash};
pub use supervisor::{Exit, FromSupervisor, ToSupervisor};

use crate::error::Error;
use crate::frame::{Frame, FrameError};
use crate::output::Stream;
use crate::runtime;
use crate::sandbox::Placement;
use crate::sys::{Child, Pipe, Socket, Spawn};

/// How long a supervisor gets to end all that it watches. It bounds its own sweep to a little less.
pub const SWEEP_WAIT: Duration = Duration::from_millis(2500);

/// Who is at the other end of a channel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Peer {
    Kernel,
    Supervisor,
    /// The kernel's threads that wait for the host's reply to a call.
    Callers,
}

pub enum Incoming {
    Output(Stream, Vec<u8>),
    Frame(Peer, Frame),
    Corrupt(FrameError),
    Closed,
}

pub struct Launch<'a> {
    pub interpreter: &'a Interpreter,
    pub placement: &'a Placement,
    pub cwd: &'a Path,
    pub environment: &'a BTreeMap<String, String>,
    pub settings: &'a Settings<'a>,
}

pub struct Process {
    /// Or what has started it: a sandbox or a launcher.
    supervisor: Child,
    is_wrapped: bool,
    connection: Option<Connection>,
    /// By [`Peer`].
    channels: [Channel; 3],
    /// By [`Stream`].
    pipes: [Pipe; 2],
    turn: usize,
}

type Started = (Child, Option<Connection>);

fn start_here(
    program: &Path,
    arguments: &[OsString],
    environment: &BTreeMap<String, String>,
    cwd: &Path,
    mut descriptors: Vec<OwnedFd>,
) -> std::io::Result<Started> {
    descriptors.insert(0, File::open("/dev/null")?.into());
    Ok((Spawn { program, arguments, environment, cwd, descriptors }.start()?, None))
}

impl Process {
    /// Also gives the socket that snapshots come through.
    pub fn spawn(launch: &Launch<'_>) -> Result<(Self, Socket), Error> {
        Self::try_spawn(launch).map_err(|error| launch.interpreter.cannot_start(error))
    }

    fn try_spawn(launch: &Launch<'_>) -> std::io::Result<(Self, Socket)> {
        let (python, mut settings) = (launch.interpreter.path(), *launch.settings);
        match launch.placement {
            Placement::Here => {}
            Placement::Sandbox(sandbox) => {
                (settings.cache, settings.scratch) = (&sandbox.bytecode, "".as_ref());
                settings.is_offline = !sandbox.has_network();
            }
            Placement::Elsewhere(launcher) => {
                (settings.cache, settings.scratch) = ("".as_ref(), "".as_ref());
                let launch = Launch { settings: &settings, ..*launch };
                return Self::connect(true, |theirs| {
                    launcher::start(launcher, &launch, theirs).map(|(child, connection)| (child, Some(connection)))
                });
            }
        }
        let bundle = Bundle::new(&settings);
        // `-u` also unbuffers C's stdio, which keeps `printf` in order with `print`.
        let arguments = ["-u", "-c", &bundle.loader(3, "")];
        let (mut process, snapshots) = if let Placement::Sandbox(sandbox) = launch.placement {
            let (words, environment) = sandbox.wrap(python, &arguments, launch.environment);
            Self::connect(true, |theirs| start_here(words[0].as_ref(), &words[1..], &environment, launch.cwd, theirs))?
        } else {
            let arguments = arguments.map(Into::into);
            Self::connect(false, |theirs| start_here(python, &arguments, launch.environment, launch.cwd, theirs))?
        };
        bundle.parts().into_iter().for_each(|part| process.channels[Peer::Kernel as usize].send_raw(part));
        Ok((process, snapshots))
    }

    /// A program of ours that starts no other, and so needs no supervisor. It exits when the supervisor's channel closes.
    pub fn spawn_program(program: &Path, environment: &BTreeMap<String, String>) -> std::io::Result<Self> {
        let start = |theirs| start_here(program, &[], environment, "/".as_ref(), theirs);
        Self::connect(false, start).map(|(process, _)| process)
    }

    /// `start` gets the child's ends, from its stdout on.
    fn connect(
        is_wrapped: bool,
        start: impl FnOnce(Vec<OwnedFd>) -> std::io::Result<Started>,
    ) -> std::io::Result<(Self, Socket)> {
        let (stdout, their_stdout) = Pipe::new()?;
        let (stderr, their_stderr) = Pipe::new()?;
        let (control, their_control) = Socket::new()?;
        let (lifeline, their_lifeline) = Socket::new()?;
        let (replies, their_replies) = Socket::new()?;
        let (snapshots, their_snapshots) = Socket::new()?;
        let (supervisor, connection) =
            start(vec![their_stdout, their_stderr, their_control, their_lifeline, their_replies, their_snapshots])?;
        let channels = [control, lifeline, replies].map(Channel::new);
        Ok((Self { supervisor, is_wrapped, connection, channels, pipes: [stdout, stderr], turn: 0 }, snapshots))
    }

    pub fn is_elsewhere(&self) -> bool {
        self.connection.is_some()
    }

    /// Our number for the process that calls itself `own_pid`. Elsewhere or in a sandbox, that is some stranger's here.
    pub fn local_pid(&self, own_pid: u32) -> Option<u32> {
        if self.is_wrapped { self.supervisor.find_descendant(own_pid) } else { Some(own_pid) }
    }

    /// Queues a frame, which goes out while [`Self::poll_next`] is polled.
    pub fn send(&mut self, peer: Peer, frame: Frame) {
        if peer == Peer::Supervisor {
            self.supervisor.resume();
        }
        self.channels[peer as usize].send(frame);
    }

    /// Ready once all that was queued for `peer` has gone out.
    pub fn poll_sent(&mut self, peer: Peer, context: &mut Context<'_>) -> Poll<()> {
        self.channels[peer as usize].flush(context)
    }

    /// The next thing from any channel, each in turn. While `held`, only the supervisor is heard, so that the kernel's
    /// writes block.
    pub fn poll_next(&mut self, context: &mut Context<'_>, held: bool) -> Poll<Incoming> {
        self.channels.iter_mut().for_each(|channel| _ = channel.flush(context));
        for _ in 0..4 {
            self.turn = (self.turn + 1) % 4;
            let next = match self.turn {
                0 => self.poll_channel(Peer::Supervisor, context),
                _ if held => Poll::Pending,
                1 => self.poll_channel(Peer::Kernel, context),
                2 => self.poll_pipe(Stream::Stdout, context),
                _ => self.poll_pipe(Stream::Stderr, context),
            };
            if next.is_ready() {
                return next;
            }
        }
        Poll::Pending
    }

    pub fn poll_channel(&mut self, peer: Peer, context: &mut Context<'_>) -> Poll<Incoming> {
        self.channels[peer as usize].poll_next(context).map(|next| match next {
            Some(Ok(frame)) => Incoming::Frame(peer, frame),
            Some(Err(FrameError::Io(_))) | None => Incoming::Closed,
            Some(Err(error)) => Incoming::Corrupt(error),
        })
    }

    fn poll_pipe(&mut self, stream: Stream, context: &mut Context<'_>) -> Poll<Incoming> {
        self.pipes[stream as usize].poll_read(context).map(|bytes| Incoming::Output(stream, bytes))
    }

    /// All that was written to `stream` before the frame that was received last, and has not been given out yet.
    pub fn fence(&mut self, stream: Stream) -> Vec<u8> {
        let mut bytes = self.pipes[stream as usize].read_waiting();
        // Only a start that fails or times out has one left.
        if let (Stream::Stderr, Some(connection)) = (stream, &self.connection) {
            bytes.extend(connection.banner.take());
        }
        bytes
    }

    pub fn is_open(&self, peer: Peer) -> bool {
        self.channels[peer as usize].is_open()
    }

    /// Ends the process for certain, and gives the supervisor's own status.
    pub async fn reap(self, supervisor_swept: bool) -> Option<i32> {
        let is_ending = self.is_wrapped && !self.is_open(Peer::Supervisor);
        let (supervisor, is_launcher) = (self.supervisor, self.connection.as_ref().map(Connection::hang_up).is_some());
        runtime::blocking(move || {
            if is_launcher {
                // One whose job ended well may have to clear it away, as that of a pod does.
                supervisor.let_go(Duration::from_millis(if supervisor_swept { 10_000 } else { 500 }));
            }
            if !supervisor_swept && is_launcher {
                // What has left its session may serve others, as a shared connection of ssh does.
                supervisor.kill_session();
            } else if !supervisor_swept {
                // A sandbox outlives its interpreter by a moment, and a kill would replace the status that it passes on.
                if is_ending {
                    supervisor.exits_within(Duration::from_secs(1));
                }
                supervisor.kill_strays();
            }
            supervisor.reap()
        })
        .await
    }
}
