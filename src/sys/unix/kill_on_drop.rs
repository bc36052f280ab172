//! Runs a program that is killed when its caller gives up, or when this process dies, even by SIGKILL.
//!
//! Both cases close a pipe, which a small shell script around the program is watching.

use std::ffi::OsStr;
use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output};

use crate::types::Variables;

/// Runs its arguments, and kills its own process group, which it leads, if its stdin closes first.
const WRAPPER: &str = r#"
exec 3<&0 </dev/null
"$@" 3<&- & job=$!
(read -r _ <&3; kill -s KILL -- "-$$") >/dev/null 2>&1 & watcher=$!
wait "$job"; status=$?
kill "$watcher"; wait "$watcher" 2>/dev/null
exit "$status"
"#;

/// Runs programs until its [`KillOnDrop`] is dropped.
pub struct Runner(PipeReader);

/// Dropping it kills the program that its [`Runner`] is running, and any that it runs later.
pub struct KillOnDrop {
    _stdin: PipeWriter,
}

impl Runner {
    pub fn new() -> io::Result<(Self, KillOnDrop)> {
        io::pipe().map(|(reader, writer)| (Self(reader), KillOnDrop { _stdin: writer }))
    }

    /// Runs `program` to its end, and collects its output. Blocks.
    pub fn run(
        &self,
        program: &Path,
        arguments: &[impl AsRef<OsStr>],
        variables: &Variables,
        cwd: &Path,
    ) -> io::Result<Output> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", WRAPPER, "sh"]).arg(program).args(arguments).env_clear().envs(variables);
        command.current_dir(cwd).process_group(0).stdin(self.0.try_clone()?).output()
    }
}
