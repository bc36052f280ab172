//! Starts an interpreter through a launcher, such as ssh or `docker run`, and talks to it over the launcher's stdio.
//!
//! Some launchers pass their arguments to a shell and some do not, so the command line has to work both ways.

mod handshake;
mod relay;

use std::ffi::OsString;
use std::future::poll_fn;
use std::io;
use std::path::Path;

use handshake::{Banner, Handshake, READY_MARK};
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::log::OrWarn;
use crate::process::{Bundle, Connection, prelude};
use crate::sys::{Child, Command, Handle, Pipe, Socket};
use crate::types::Variables;

/// Reads a line of Python from stdin and runs it. It must contain no single quote. The alarm ends a process to which
/// the host never connects; it needs a handler, since process 1 of a container ignores signals that have none.
const RUN_A_LINE: &str = concat!(
    r#"s=__import__("_signal");s.signal(14,s.default_int_handler);s.alarm(60);"#,
    r#"exec(__import__("io").open(0,"rb",0,closefd=False).readline())"#,
);

/// A terminal would echo and rewrite frames.
const REFUSE_A_TERMINAL: &str =
    "__import__('os').isatty(0) and sys.exit('The launcher gave Python a terminal: leave out its flag for that');";

/// A command that runs the words after it somewhere else, with its own stdin and stdout.
pub struct Launcher {
    pub command: Vec<String>,
    /// The environment of the launcher itself, which needs the host's to find its keys and settings.
    pub environment: Variables,
    /// Whether the kernel also gets the variables that are set on the remote side.
    pub keeps_remote_variables: bool,
}

/// The task that relays a kernel's channels over the launcher's stdio. Dropping it stops the task.
pub struct RelayTask {
    banner: Banner,
    closed: CancellationToken,
    _task: AbortOnDropHandle<()>,
}

impl Connection for RelayTask {
    fn close(&self) {
        self.closed.cancel();
    }

    fn take_banner(&self) -> Vec<u8> {
        self.banner.take()
    }
}

/// Closes the launcher's stdin, and discards its output. If we closed its stdout too, SIGPIPE could kill it before it
/// has cancelled its job.
async fn close_and_drain(stdio: Handle, mut stderr: Pipe) {
    let Some(mut stdout) = Socket::adopt(stdio).or_warn("close a launcher's stdin") else { return };
    stdout.end_writing();
    let mut nowhere = tokio::io::sink();
    let discard_stderr = async { while !poll_fn(|context| stderr.poll_read(context)).await.is_empty() {} };
    // A read fails only once the launcher is gone, and then there is nothing left to drain.
    let _ = tokio::join!(tokio::io::copy(&mut stdout, &mut nowhere), discard_stderr);
}

/// One argument that runs `code` whether or not a shell removes its quotes. After a shell, it is `code` and a comment.
/// Without one, the first half is a Python string that does nothing, and the second half runs.
fn with_or_without_shell(code: &str) -> String {
    format!("'''{code}#'_''';{code}#'")
}

fn quoted(word: &Path) -> String {
    format!("'{}'", word.to_string_lossy().replace('\'', r"'\''"))
}

/// The arguments to append to the launcher's, and the line to send to its stdin, which together run `loader`. `-I`
/// keeps Python from importing a `linecache.py` in the remote working directory.
fn remote_command(python: &Path, cwd: &Path, loader: &str) -> (Vec<OsString>, String) {
    let text = python.to_string_lossy();
    let starts_at_cwd = python.is_relative() && text.contains('/');
    let is_plain = text.chars().all(|each| each.is_ascii_alphanumeric() || "/._-+".contains(each));
    if is_plain && !starts_at_cwd && !text.starts_with('-') {
        return (vec![python.into(), "-Ic".into(), with_or_without_shell(RUN_A_LINE).into()], format!("{loader}\n"));
    }
    // No quoting of this path is right both with a shell and without one. So run `sh`, and send it the command on
    // stdin.
    let program = match python.strip_prefix("~") {
        Ok(rest) => format!("~/{}", quoted(rest)),
        Err(_) => quoted(python),
    };
    let enter = if starts_at_cwd { format!("cd {} 2>/dev/null; ", quoted(cwd)) } else { String::new() };
    (vec!["sh".into()], format!("{enter}exec {program} -Ic {}\n", quoted(loader.as_ref())))
}

impl Launcher {
    /// The name for messages: the program, or the `$0` of an `sh -c` script.
    pub fn name(&self) -> &str {
        match &self.command[..] {
            [shell, flag, _, name, ..] if shell == "sh" && flag == "-c" && name.starts_with(char::is_alphabetic) => {
                name
            }
            words => &words[0],
        }
    }

    /// Starts `python` on the remote side, and connects its descriptors 1 and up to `handles`.
    pub fn start(
        &self,
        python: &Path,
        cwd: &Path,
        variables: &Variables,
        bundle: Bundle,
        handles: Vec<Handle>,
    ) -> io::Result<(Child, RelayTask)> {
        let relay_settings = json!({
            "loader": prelude::loader(3, "BYTES", ""),
            "cwd": cwd,
            "variables": variables,
            "keepsVariables": self.keeps_remote_variables,
        });
        let bundle = bundle.with("relay", relay_settings.to_string().as_bytes());
        // The mark is split in two, so that a launcher which echoes its input does not seem to have sent it.
        let (first, rest) = READY_MARK.split_at(1);
        let loader = bundle.loader(0, &format!("{REFUSE_A_TERMINAL}__import__('os').write(1,b'{first}' b'{rest}');"));
        let (words, first_line) = remote_command(python, cwd, &loader);

        let ((stdio, their_stdio), (mut stderr, their_stderr)) = (Socket::new()?, Pipe::new()?);
        let stdio_copy = stdio.duplicate()?;
        let child =
            Child::spawn(&self.command_line(words, cwd)?, vec![their_stdio.try_clone()?, their_stdio, their_stderr])?;
        tracing::debug!(pid = child.pid(), launcher = self.name(), "spawned a launcher");

        let (banner, closed) = (Banner::default(), CancellationToken::new());
        let handshake = Handshake { first_line, bundle: bundle.parts().concat(), banner: banner.clone() };
        let until_closed = closed.clone();
        let task = tokio::spawn(async move {
            let connect_and_relay = async {
                if let Some(remote) = handshake.connect(stdio, &mut stderr).await {
                    relay::run(remote, &mut stderr, handles).await;
                }
            };
            until_closed.run_until_cancelled(connect_and_relay).await;
            close_and_drain(stdio_copy, stderr).await;
        });
        Ok((child, RelayTask { banner, closed, _task: AbortOnDropHandle::new(task) }))
    }

    /// The launcher's own command, followed by `words`.
    fn command_line(&self, words: Vec<OsString>, cwd: &Path) -> io::Result<Command> {
        // The kernel's working directory may exist only on the remote side.
        let cwd = if cwd.is_dir() { cwd } else { "/".as_ref() };
        let program = which::which_in(&self.command[0], self.environment.get("PATH"), cwd)
            .map_err(|_| io::Error::from(io::ErrorKind::NotFound))?;
        let unique = format!("{:08x}", uuid::Uuid::new_v4().as_fields().0);
        let own = self.command[1..].iter().map(|word| word.replace("{unique}", &unique).into());
        let arguments = own.chain(words).collect();
        Ok(Command { program, arguments, environment: self.environment.clone(), cwd: cwd.into() })
    }
}
