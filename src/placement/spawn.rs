//! Starts the interpreter that was chosen, in the place that was chosen.

use std::env;
use std::path::Path;

use super::{Placement, Target};
use crate::error::Error;
use crate::process::{Bundle, Process, Settings};
use crate::sys::{self, Command, Socket, Supervision};
use crate::types::Variables;

impl Target {
    /// Starts Python with the prelude. Also returns the socket on which it streams snapshots.
    pub fn spawn(&self, cwd: &Path, variables: &Variables, settings: Settings<'_>) -> Result<(Process, Socket), Error> {
        let (python, nowhere) = (self.interpreter.path(), Path::new(""));
        let command = |bundle: &Bundle| Command {
            program: python.into(),
            // `-u` also unbuffers C's stdio, which keeps `printf` in order with `print`.
            arguments: vec!["-u".into(), "-c".into(), bundle.loader(sys::PRELUDE_DESCRIPTOR, "").into()],
            environment: self.activate(variables.clone()),
            cwd: cwd.into(),
        };
        let memory_bytes = settings.memory_bytes;
        let spawned = match &self.placement {
            Placement::Local => {
                let bundle = Bundle::new(&settings);
                Process::spawn_local(&command(&bundle), Supervision { preamble: &bundle.parts(), memory_bytes })
            }
            Placement::Sandbox(sandbox) => {
                let is_offline = !sandbox.has_network();
                let bundle =
                    Bundle::new(&Settings { cache: &sandbox.bytecode, scratch: nowhere, is_offline, ..settings });
                Process::spawn_sandboxed(
                    &sandbox.wrap(command(&bundle)),
                    Supervision { preamble: &bundle.parts(), memory_bytes },
                )
            }
            Placement::Remote(launcher) => {
                let bundle = Bundle::new(&Settings { cache: nowhere, scratch: nowhere, ..settings });
                Process::spawn_remote(|handles| launcher.start(python, cwd, variables, bundle, handles))
            }
        };
        spawned.map_err(|error| self.interpreter.cannot_start(error))
    }

    /// Does what the `activate` script of the project's environment would, so that a cell's commands use it too.
    fn activate(&self, mut variables: Variables) -> Variables {
        let Some(prefix) = &self.project else { return variables };
        let programs = sys::python_in(prefix).parent().map(Path::to_owned);
        variables.entry("PATH".into()).and_modify(|path| {
            let folders = env::join_paths(programs.into_iter().chain(env::split_paths(path)));
            *path = folders.map_or_else(|_| path.clone(), |joined| joined.to_string_lossy().into());
        });
        variables.entry("VIRTUAL_ENV".into()).or_insert_with(|| prefix.display().to_string());
        variables
    }
}
