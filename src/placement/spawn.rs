//! Starts the interpreter that was chosen, in the place that was chosen.

use std::path::Path;

use super::{Placement, Target};
use crate::error::Error;
use crate::process::{Bundle, Process, Settings};
use crate::sys::{Command, Socket};
use crate::types::Variables;

impl Target {
    /// Starts Python with the prelude. Also returns the socket on which it streams snapshots.
    pub fn spawn(&self, cwd: &Path, variables: &Variables, settings: Settings<'_>) -> Result<(Process, Socket), Error> {
        let (python, nowhere) = (self.interpreter.path(), Path::new(""));
        let command = |bundle: &Bundle| Command {
            program: python.into(),
            // `-u` also unbuffers C's stdio, which keeps `printf` in order with `print`.
            arguments: vec!["-u".into(), "-c".into(), bundle.loader(3, "").into()],
            environment: variables.clone(),
            cwd: cwd.into(),
        };
        let spawned = match &self.placement {
            Placement::Local => {
                let bundle = Bundle::new(&settings);
                Process::spawn_local(&command(&bundle), &bundle.parts())
            }
            Placement::Sandbox(sandbox) => {
                let is_offline = !sandbox.has_network();
                let bundle =
                    Bundle::new(&Settings { cache: &sandbox.bytecode, scratch: nowhere, is_offline, ..settings });
                Process::spawn_sandboxed(&sandbox.wrap(command(&bundle)), &bundle.parts())
            }
            Placement::Remote(launcher) => {
                let bundle = Bundle::new(&Settings { cache: nowhere, scratch: nowhere, ..settings });
                Process::spawn_remote(|handles| launcher.start(python, cwd, variables, bundle, handles))
            }
        };
        spawned.map_err(|error| self.interpreter.cannot_start(error))
    }
}
