//! Starts an interpreter through a launcher, which may or may not hand its words to a shell.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;

use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::relay::{self, Connection, GREETING};
use super::{Launch, prelude};
use crate::confinement::Launcher;
use crate::sys::{Child, Pipe, Socket, Spawn};

/// Reads a line of Python from stdin and runs it, whether a shell has taken its quotes off or not. To a shell, `\'`
/// ends a string, and what is left is the first statement and a comment. To Python it does not, and the first half is
/// a string that does nothing.
const RUN_A_LINE: &str = concat!(
    r#"'exec(open(0,"rb",0,None,None,None,0).readline())#\'"#,
    r#"';exec(open(0,"rb",0,None,None,None,0).readline())#'"#,
);

fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// `descriptors` are the child's ends, from its stdout on.
pub fn start(
    launcher: &Launcher,
    launch: &Launch<'_>,
    descriptors: Vec<OwnedFd>,
) -> io::Result<(Child, AbortOnDropHandle<()>)> {
    let order = json!({
        "loader": prelude::loader(3, "BYTES", ""),
        "cwd": launch.cwd,
        "variables": launch.environment,
        "keepsVariables": launcher.keeps_far_variables,
    });
    let bundle = [prelude::bundle(launch.settings), b"\0relay\0".into(), order.to_string().into()].concat();
    // In two parts, so that a launcher which echoes its input does not seem to greet us.
    let greet = format!("__import__('os').write(1,b'{}' b'{}');", &GREETING[..1], &GREETING[1..]);
    let loader = prelude::loader(0, bundle.len(), &greet);

    let python = launch.interpreter.path().to_string_lossy();
    let is_plain = python.chars().all(|each| each.is_ascii_alphanumeric() || "/._-+".contains(each));
    let (words, first_line) = if is_plain {
        (vec![&*python, "-c", RUN_A_LINE], format!("{loader}\n"))
    } else {
        // There is no spelling of such a path that is right both with a shell and without, so we bring our own.
        (vec!["sh"], format!("exec {} -c {}\n", quoted(&python), quoted(&loader)))
    };
    let cwd = if launch.cwd.is_dir() { launch.cwd } else { "/".as_ref() };
    let program = which::which_in(&launcher.command[0], launcher.environment.get("PATH"), cwd)
        .map_err(|_| io::Error::from(io::ErrorKind::NotFound))?;
    let unique = format!("{:08x}", uuid::Uuid::new_v4().as_fields().0);
    let prefix = launcher.command[1..].iter().map(|word| word.replace("{unique}", &unique).into());
    let arguments: Vec<OsString> = prefix.chain(words.into_iter().map(Into::into)).collect();

    let ((stdio, their_stdio), (launcher_stderr, their_stderr)) = (Socket::new()?, Pipe::new()?);
    let theirs = vec![their_stdio.try_clone()?, their_stdio, their_stderr];
    let child = Spawn {
        program: &program,
        arguments: &arguments,
        environment: &launcher.environment,
        cwd,
        descriptors: theirs,
    };
    let connection = Connection { stdio, launcher_stderr, first_line, bundle };
    Ok((child.start()?, AbortOnDropHandle::new(tokio::spawn(relay::carry(connection, descriptors)))))
}
