//! Brings a kernel up: the gates, the spawn, the handshake and the bootstrap code.

use std::path::{Path, PathBuf};

use super::death::End;
use super::desk::{Life, Stage};
use super::driver::Driver;
use super::options::{Limits, Variables};
use super::protocol::ToKernel;
use super::provisioner::MAX_CELL_BYTES;
use super::session::{Remains, Session};
use crate::error::Error;
use crate::frame::Frame;
use crate::output::{Capture, Captured};
use crate::process::{Interpreter, Launch, Process, Settings, boot_gate};

/// Why a spawned process did not become a kernel.
enum Failure {
    Cancelled,
    Silent,
    Ended(End),
    Bootstrap(Captured),
}

impl Driver {
    /// Gives nothing if the life ended meanwhile. No process is left unless a session is returned.
    pub(super) async fn start(&mut self, life: &Life) -> Result<Option<Session>, Error> {
        let mut visible = Variables::clone(&life.host_environment);
        visible.extend(self.options.env.clone());
        let gates = async {
            self.desk.gate.cancelled().await;
            self.desk.reach(life, Stage::Starting);
            boot_gate::enter(life.host_environment.get("IPYTHON_PROVISIONER_MAX_BOOTS").map(String::as_str)).await
        };
        let permit = tokio::select! {
            biased;
            () = life.ending.cancelled() => return Ok(None),
            permit = gates => permit,
        };

        check_folder(&self.options.cwd)?;
        let interpreter = Interpreter::find(self.options.python.as_deref(), &visible, &self.options.cwd)?;
        let mut session = self.spawn(life, &interpreter)?;
        let failure = tokio::select! {
            biased;
            () = life.ending.cancelled() => Failure::Cancelled,
            prepared = self.prepare(&mut session, life, permit) => match prepared {
                Ok(()) => return Ok(Some(session)),
                Err(failure) => failure,
            },
        };
        if matches!(failure, Failure::Ended(End::Died)) {
            session.wait_for_exit(Self::EXIT_WAIT).await;
        }
        let was_ready = session.pid.is_some();
        let Remains { death, active, background, .. } = session.close(End::Died).await;
        self.background = Some(background);
        let stderr = active.map(|active| active.capture.finish(usize::MAX).stderr).unwrap_or_default();
        let (how, quoted) = (death.exit.describe(), Interpreter::quote(&stderr));
        Err(match failure {
            Failure::Cancelled => return Ok(None),
            Failure::Silent => interpreter.problem(
                format!("it was not ready within {} ms{quoted}", self.options.startup_timeout().as_millis()),
                "check that it is a Python interpreter, or raise `startupTimeoutMs`",
            ),
            Failure::Ended(_) if !was_ready => interpreter.ended_early(death.exit.code, &how, &stderr),
            Failure::Ended(_) => Error::start(
                format!("Cannot start the Python kernel: it {how} while it was being prepared{quoted}"),
                "check `bootstrapCode` and `pythonSkills`",
            ),
            Failure::Bootstrap(output) => bootstrap_failed(&format!(
                "it raised an exception{}\n{}",
                Interpreter::quote(&output.stderr),
                output.traceback
            )),
        })
    }

    fn spawn(&mut self, life: &Life, interpreter: &Interpreter) -> Result<Session, Error> {
        if let Some(code) = self.options.bootstrap_code.as_ref().filter(|code| code.len() > MAX_CELL_BYTES) {
            return Err(Error::CellTooLarge(code.len()));
        }
        let process = Process::spawn(&Launch {
            interpreter,
            cwd: &self.options.cwd,
            environment: &self.options.kernel_environment(&life.host_environment),
            settings: &Settings {
                cache: &self.bytecode_cache(life),
                scratch: &self.scratch,
                helpers: &self.options.helpers,
                tools: self.options.tools.as_deref().unwrap_or("{}"),
            },
        })?;
        let background = self.background.take().unwrap_or_else(|| self.new_background());
        Ok(Session::new(process, self.desk.clone(), self.new_active(&Limits::default()), background))
    }

    fn bytecode_cache(&self, life: &Life) -> PathBuf {
        let absolute = |name| life.host_environment.get(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let caches = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
        caches.map_or_else(|| self.scratch.clone(), |caches| caches.join("ipython-provisioner")).join("bytecode")
    }

    async fn prepare(&self, session: &mut Session, life: &Life, permit: boot_gate::Permit) -> Result<(), Failure> {
        let handshake = tokio::time::timeout(self.options.startup_timeout(), finish_step(session));
        handshake.await.map_err(|_| Failure::Silent)??;
        drop(permit);

        self.desk.reach(life, Stage::Preparing);
        let steps = [("<pythonSkills>", &self.options.skills_code), ("<bootstrapCode>", &self.options.bootstrap_code)];
        for (filename, code) in steps {
            let Some(code) = code else { continue };
            let request = |id| Frame::new(&ToKernel::Execute { id, filename }, code.clone());
            session.begin(self.new_active(&Limits::default()), request);
            finish_step(session).await?;
        }
        Ok(())
    }

    pub(super) fn new_background(&self) -> Capture {
        Capture::new(&self.output_folder, self.options.cells.output_chars())
    }
}

/// Waits for a step of the start. What it printed reaches the first cell as background output.
async fn finish_step(session: &mut Session) -> Result<(), Failure> {
    while !session.is_free() {
        session.advance().await.map_err(Failure::Ended)?;
    }
    let Some(active) = session.take_active() else { return Ok(()) };
    if active.done.is_some_and(|done| done.ename.is_some()) {
        return Err(Failure::Bootstrap(active.capture.finish(usize::MAX)));
    }
    active.capture.pass_to(&mut session.background);
    Ok(())
}

fn bootstrap_failed(cause: &str) -> Error {
    Error::start(format!("Cannot start the Python kernel: `bootstrapCode` failed: {cause}"), "correct `bootstrapCode`")
}

fn check_folder(cwd: &Path) -> Result<(), Error> {
    let cause = match cwd.join(".").metadata() {
        Ok(_) => return Ok(()),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => "does not exist".into(),
        Err(error) if error.kind() == std::io::ErrorKind::NotADirectory => "is not a folder".into(),
        Err(error) => format!("cannot be entered: {error}"),
    };
    Err(Error::start(
        format!("Cannot start Python in `{}`: the working directory {cause}", cwd.display()),
        "create that folder, or pass another `cwd`",
    ))
}
