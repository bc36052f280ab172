//! Runs a program that must not outlive our wish for it, even if this process is killed.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output};

/// Runs its arguments, and kills its own process group, which it leads, if its stdin closes first.
const SUPERVISOR: &str = r#"
exec 3<&0 </dev/null
"$@" 3<&- & job=$!
(read -r _ <&3; kill -s KILL -- "-$$") >/dev/null 2>&1 & watcher=$!
wait "$job"; status=$?
kill "$watcher"; wait "$watcher" 2>/dev/null
exit "$status"
"#;

pub struct Leash(PipeReader);

impl Leash {
    /// Dropping the second value kills whatever runs on the first, now or later.
    pub fn new() -> io::Result<(Self, PipeWriter)> {
        io::pipe().map(|(reader, writer)| (Self(reader), writer))
    }

    /// Blocks, and collects the output.
    pub fn run(
        &self,
        program: &Path,
        arguments: &[impl AsRef<OsStr>],
        variables: &BTreeMap<String, String>,
        cwd: &Path,
    ) -> io::Result<Output> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SUPERVISOR, "sh"]).arg(program).args(arguments).env_clear().envs(variables);
        command.current_dir(cwd).process_group(0).stdin(self.0.try_clone()?).output()
    }
}
