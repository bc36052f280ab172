//! A child process and the channels to it. It is given a finished command line, and does not choose where that runs.

pub mod boot_gate;
mod channel;
mod exit;
pub mod prelude;

use std::io::{self, Seek, Write};
use std::path::Path;
use std::task::{Context, Poll};
use std::time::Duration;

pub use channel::Channel;
pub use exit::Exit;
pub use prelude::{Bundle, Settings};

use crate::frame::{Frame, FrameError};
use crate::output::Stream;
use crate::runtime;
use crate::sys::{Child, Command, Handle, Pipe, Socket, Supervision, Waiting};
use crate::types::Variables;

/// How long a supervisor gets to kill all of its descendants. Its own limit for that is a little shorter.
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

/// Carries a process's channels over the stdio of a launcher, such as ssh.
pub trait Connection: Send + Sync {
    /// Closes the launcher's stdin, which tells the remote side to exit.
    fn close(&self);
    /// Takes what the launcher has printed without connecting. That usually says why it could not.
    fn take_banner(&self) -> Vec<u8>;
}

/// What stands between this process and the program that it talks to.
enum Wrapper {
    None,
    Sandbox,
    Launcher(Box<dyn Connection>),
}

pub struct Process {
    /// The supervisor, or else the wrapper that runs it.
    child: Child,
    wrapper: Wrapper,
    /// Indexed by [`Peer`].
    channels: [Channel; 3],
    /// Indexed by [`Stream`].
    pipes: [Pipe; 2],
    /// The source that [`Self::poll_next`] tried last.
    turn: usize,
}

impl Process {
    /// Runs `command`. Also returns the socket on which the process streams snapshots.
    pub fn spawn_local(command: &Command, supervision: Supervision<'_>) -> io::Result<(Self, Socket)> {
        Self::spawn_command(command, supervision, Wrapper::None)
    }

    /// Like [`Self::spawn_local`], for a command that runs its program in a namespace of its own.
    pub fn spawn_sandboxed(command: &Command, supervision: Supervision<'_>) -> io::Result<(Self, Socket)> {
        Self::spawn_command(command, supervision, Wrapper::Sandbox)
    }

    /// `start` runs a launcher, and relays the handles that a local child would inherit as its descriptors 1 and up.
    pub fn spawn_remote<C: Connection + 'static>(
        start: impl FnOnce(Vec<Handle>) -> io::Result<(Child, C)>,
    ) -> io::Result<(Self, Socket)> {
        Self::connect(|handles| start(handles).map(|(child, link)| (child, Wrapper::Launcher(Box::new(link)))))
    }

    /// Connects to the first process of a fork. That forks the kernel, and then becomes a supervisor by running a new
    /// interpreter, with this `environment` and the prelude in `bundle`.
    pub fn adopt_fork(
        waiting: Waiting,
        mut environment: Variables,
        bundle: Bundle,
        temp_dir: &Path,
    ) -> io::Result<(Self, Socket)> {
        let bundle = bundle.with("fork", b"");
        environment.extend(waiting.child.family());
        let order = serde_json::json!({ "arguments": ["-S", "-c", bundle.loader(3, "")], "environment": environment });
        let mut script = tempfile::tempfile_in(temp_dir)?;
        script.write_all(format!("{order}\n").as_bytes())?;
        bundle.parts().iter().try_for_each(|part| script.write_all(part))?;
        script.rewind()?;
        Self::connect(|mut handles| {
            handles.push(script.into());
            Ok((waiting.give(&handles)?, Wrapper::None))
        })
    }

    fn spawn_command(command: &Command, supervision: Supervision<'_>, wrapper: Wrapper) -> io::Result<(Self, Socket)> {
        let mut unsent: &[&[u8]] = &[];
        let (mut process, snapshots) = Self::connect(|handles| {
            let child;
            (child, unsent) = Child::spawn_supervised(command, handles, supervision)?;
            Ok((child, wrapper))
        })?;
        unsent.iter().for_each(|part| process.channels[Peer::Kernel as usize].send_raw(part));
        tracing::debug!(pid = process.child.pid(), program = ?command.program, "spawned a process");
        Ok((process, snapshots))
    }

    fn connect(start: impl FnOnce(Vec<Handle>) -> io::Result<(Child, Wrapper)>) -> io::Result<(Self, Socket)> {
        let (stdout, their_stdout) = Pipe::new()?;
        let (stderr, their_stderr) = Pipe::new()?;
        let (control, their_control) = Socket::new()?;
        let (supervisor, their_supervisor) = Socket::new()?;
        let (replies, their_replies) = Socket::new()?;
        let (snapshots, their_snapshots) = Socket::new()?;
        let (child, wrapper) =
            start(vec![their_stdout, their_stderr, their_control, their_supervisor, their_replies, their_snapshots])?;
        let channels = [control, supervisor, replies].map(Channel::new);
        Ok((Self { child, wrapper, channels, pipes: [stdout, stderr], turn: 0 }, snapshots))
    }

    /// Whether it runs through a launcher.
    pub fn is_remote(&self) -> bool {
        matches!(self.wrapper, Wrapper::Launcher(_))
    }

    /// Translates a pid that the process has reported into one of the host's. In a sandbox or on another machine, the
    /// same number would name an unrelated process here.
    pub fn local_pid(&self, reported: u32) -> Option<u32> {
        match self.wrapper {
            Wrapper::None => Some(reported),
            Wrapper::Sandbox | Wrapper::Launcher(_) => self.child.find_descendant(reported),
        }
    }

    /// Queues a frame, which goes out while [`Self::poll_next`] is polled.
    pub fn send(&mut self, peer: Peer, frame: Frame) {
        if peer == Peer::Supervisor {
            self.resume_supervisor();
        }
        self.channels[peer as usize].send(frame);
    }

    /// A cell may have stopped it with SIGSTOP.
    pub fn resume_supervisor(&self) {
        self.child.resume();
    }

    /// Tells a kernel that has taken over another's channels where its own frames begin, and waits for it to do the same.
    pub fn resynchronize(&mut self, marker: &[u8]) {
        self.channels[Peer::Kernel as usize].skip_past(marker);
        [Peer::Kernel, Peer::Callers].into_iter().for_each(|peer| self.channels[peer as usize].send_raw(marker));
    }

    /// Ready once all that was queued for `peer` has gone out.
    pub fn poll_sent(&mut self, peer: Peer, context: &mut Context<'_>) -> Poll<()> {
        self.channels[peer as usize].flush(context)
    }

    /// The next frame or output. The sources take turns, so that none can starve another. While `paused`, only the
    /// supervisor's channel is read, which makes the kernel's writes block.
    pub fn poll_next(&mut self, context: &mut Context<'_>, paused: bool) -> Poll<Incoming> {
        self.channels.iter_mut().for_each(|channel| _ = channel.flush(context));
        for _ in 0..4 {
            self.turn = (self.turn + 1) % 4;
            let next = match self.turn {
                0 => self.poll_channel(Peer::Supervisor, context),
                _ if paused => Poll::Pending,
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

    /// Takes all that is waiting on `stream`. Called after a frame has arrived, it returns all that the process wrote
    /// before that frame.
    pub fn fence(&mut self, stream: Stream) -> Vec<u8> {
        let mut bytes = self.pipes[stream as usize].read_waiting();
        // The banner is empty once the launcher has connected, so this adds only to the error of a failed start.
        if let (Stream::Stderr, Wrapper::Launcher(connection)) = (stream, &self.wrapper) {
            bytes.extend(connection.take_banner());
        }
        bytes
    }

    pub fn is_open(&self, peer: Peer) -> bool {
        self.channels[peer as usize].is_open()
    }

    /// Kills whatever is left, and returns the child's exit code, or its signal negated. `supervisor_swept` says that
    /// the supervisor has reported all of its descendants dead, so that there are no orphans to look for.
    pub async fn reap(self, supervisor_swept: bool) -> Option<i32> {
        let is_exiting = !self.is_open(Peer::Supervisor);
        let (child, wrapper) = (self.child, self.wrapper);
        if let Wrapper::Launcher(connection) = &wrapper {
            connection.close();
        }
        runtime::blocking(move || {
            match (&wrapper, supervisor_swept) {
                // A launcher may still have to clean up after its job, as kubectl deletes a pod.
                (Wrapper::Launcher(_), true) => child.terminate_after(Duration::from_secs(10)),
                (Wrapper::Launcher(_), false) => {
                    child.terminate_after(Duration::from_millis(500));
                    // A process that has left the session may serve others, as ssh's shared connection does.
                    child.kill_session();
                }
                (_, true) => {}
                (Wrapper::Sandbox, false) if is_exiting => {
                    // bubblewrap exits just after the interpreter, with its status. Killing it first would lose that.
                    child.exits_within(Duration::from_secs(1));
                    child.kill_orphans();
                }
                (_, false) => child.kill_orphans(),
            }
            let (pid, status) = (child.pid(), child.reap());
            tracing::debug!(pid, status, supervisor_swept, "reaped a process");
            status
        })
        .await
    }
}
