//! Starts an interpreter through a launcher, which may or may not hand its words to a shell.

use std::ffi::OsString;
use std::future::poll_fn;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use serde_json::json;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::greeting::{Banner, GREETING, Opening};
use super::{Launch, prelude, relay};
use crate::sandbox::Launcher;
use crate::sys::{Child, Pipe, Socket, Spawn};

/// Reads a line of Python from stdin and runs it. It has no single quotes. The alarm ends a process that nobody
/// attaches to; the first of a container needs a handler.
const RUN_A_LINE: &str = concat!(
    r#"s=__import__("_signal");s.signal(14,s.default_int_handler);s.alarm(60);"#,
    r#"exec(__import__("io").open(0,"rb",0,closefd=False).readline())"#,
);

/// A terminal would echo and rewrite frames.
const REFUSE_A_TERMINAL: &str =
    "__import__('os').isatty(0) and sys.exit('The launcher gave Python a terminal: leave out its flag for that');";

/// The host's end of a launcher's stdio.
pub struct Connection {
    pub banner: Banner,
    over: CancellationToken,
    _task: AbortOnDropHandle<()>,
}

impl Connection {
    /// Closes the launcher's stdin.
    pub fn hang_up(&self) {
        self.over.cancel();
    }
}

/// Closes the launcher's stdin and reads on, since a broken pipe would end it before it has cleared its job away.
async fn see_off(stdio: OwnedFd, mut stderr: Pipe) {
    let Ok(mut stdout) = Socket::adopt(stdio) else { return };
    stdout.end_writing();
    let mut nowhere = tokio::io::sink();
    let discard_stderr = async { while !poll_fn(|context| stderr.poll_read(context)).await.is_empty() {} };
    let _ = tokio::join!(tokio::io::copy(&mut stdout, &mut nowhere), discard_stderr);
}

/// One word that runs `code` whether a shell has taken its quotes off or not. A shell leaves `code` and a comment.
/// Without one, the first half is a string that does nothing.
fn with_or_without_shell(code: &str) -> String {
    format!("'''{code}#'_''';{code}#'")
}

fn quoted(word: &Path) -> String {
    format!("'{}'", word.to_string_lossy().replace('\'', r"'\''"))
}

/// The words that follow the launcher's own, and the line that they read, which together run `loader`.
/// `-I` keeps a `linecache.py` in the far side's folder from being imported.
fn far_command(python: &Path, cwd: &Path, loader: &str) -> (Vec<OsString>, String) {
    let text = python.to_string_lossy();
    let starts_at_cwd = python.is_relative() && text.contains('/');
    let is_plain = text.chars().all(|each| each.is_ascii_alphanumeric() || "/._-+".contains(each));
    if is_plain && !starts_at_cwd && !text.starts_with('-') {
        return (vec![python.into(), "-Ic".into(), with_or_without_shell(RUN_A_LINE).into()], format!("{loader}\n"));
    }
    // There is no spelling of such a path that is right both with a shell and without, so we bring our own.
    let program = match python.strip_prefix("~") {
        Ok(rest) => format!("~/{}", quoted(rest)),
        Err(_) => quoted(python),
    };
    let enter = if starts_at_cwd { format!("cd {} 2>/dev/null; ", quoted(cwd)) } else { String::new() };
    (vec!["sh".into()], format!("{enter}exec {program} -Ic {}\n", quoted(loader.as_ref())))
}

/// `descriptors` are the child's ends, from its stdout on.
pub fn start(launcher: &Launcher, launch: &Launch<'_>, descriptors: Vec<OwnedFd>) -> io::Result<(Child, Connection)> {
    let order = json!({
        "loader": prelude::loader(3, "BYTES", ""),
        "cwd": launch.cwd,
        "variables": launch.environment,
        "keepsVariables": launcher.keeps_far_variables,
    });
    let bundle = prelude::Bundle::new(launch.settings).with("relay", order.to_string().as_bytes());
    // In two parts, so that a launcher which echoes its input does not seem to greet us.
    let greet = format!("{REFUSE_A_TERMINAL}__import__('os').write(1,b'{}' b'{}');", &GREETING[..1], &GREETING[1..]);
    let loader = bundle.loader(0, &greet);
    let (words, first_line) = far_command(launch.interpreter.path(), launch.cwd, &loader);

    let cwd = if launch.cwd.is_dir() { launch.cwd } else { "/".as_ref() };
    let program = which::which_in(&launcher.command[0], launcher.environment.get("PATH"), cwd)
        .map_err(|_| io::Error::from(io::ErrorKind::NotFound))?;
    let unique = format!("{:08x}", uuid::Uuid::new_v4().as_fields().0);
    let prefix = launcher.command[1..].iter().map(|word| word.replace("{unique}", &unique).into());
    let arguments: Vec<OsString> = prefix.chain(words).collect();

    let ((stdio, their_stdio), (mut stderr, their_stderr)) = (Socket::new()?, Pipe::new()?);
    let theirs = vec![their_stdio.try_clone()?, their_stdio, their_stderr];
    let (environment, same_stdio) = (&launcher.environment, stdio.duplicate()?);
    let child = Spawn { program: &program, arguments: &arguments, environment, cwd, descriptors: theirs }.start()?;

    let (banner, over) = (Banner::default(), CancellationToken::new());
    let (opening, hung_up) =
        (Opening { first_line, bundle: bundle.parts().concat(), banner: banner.clone() }, over.clone());
    let task = tokio::spawn(async move {
        let carry = async {
            if let Some(far) = opening.connect(stdio, &mut stderr).await {
                relay::carry(far, &mut stderr, descriptors).await;
            }
        };
        hung_up.run_until_cancelled(carry).await;
        see_off(same_stdio, stderr).await;
    });
    Ok((child, Connection { banner, over, _task: AbortOnDropHandle::new(task) }))
}
