//! Brings a kernel up: the gates, the spawn, the handshake, the restore and the bootstrap code.

use std::sync::Arc;

use super::calls::OpenCalls;
use super::death::End;
use super::desk::{Life, Stage};
use super::driver::Driver;
use super::options::Limits;
use super::protocol::{StateStep, Task};
use super::provisioner::MAX_CELL_BYTES;
use super::serve::Fault;
use super::session::{Remains, Session};
use crate::error::Error;
use crate::output::{Captured, StderrLog};
use crate::packages::INSTALL_FUNCTION;
use crate::placement::{Folders, Interpreter, Launch, Site};
use crate::process::{Process, Settings, boot_gate};
use crate::runtime::blocking;
use crate::runtime::clock;
use crate::snapshot::{Keeper, OpenError, Store};

/// Why a spawned process did not become a kernel.
enum Failure {
    Cancelled,
    Silent,
    Ended(End),
    /// Loading something cost the process. The next one passes it over.
    Poisoned,
    Packages(String),
    Bootstrap(Box<Captured>),
}

enum Attempt {
    Ready(Box<Session>),
    Again,
    Cancelled,
}

impl Driver {
    /// Gives nothing if the life ended meanwhile. No process is left unless a session is returned.
    pub(super) async fn start(&mut self, life: &Life) -> Result<Option<Session>, Error> {
        let preflight = async {
            self.desk.gate.cancelled().await;
            self.desk.reach(life, Stage::Starting);
            let site = self.options.placement.site(&life.host_environment, &self.installer, &self.folders()).await?;
            Ok((site, self.store_to_resume_from().await?))
        };
        let Some((site, store)) = life.ending.run_until_cancelled(preflight).await.transpose()? else {
            return Ok(None);
        };
        self.options.state.seed = None;
        loop {
            match self.attempt(life, &site, store.as_ref()).await? {
                Attempt::Ready(session) => return Ok(Some(*session)),
                Attempt::Cancelled => return Ok(None),
                Attempt::Again => {}
            }
        }
    }

    fn folders(&self) -> Folders<'_> {
        let snapshots = self.options.state.snapshot_dir.as_deref();
        Folders { scratch: &self.scratch, output: self.output_folder.path(), snapshots }
    }

    async fn store_to_resume_from(&self) -> Result<Option<Arc<Store>>, Error> {
        let Some(seed) = self.options.state.seed.clone() else {
            return if self.options.state.is_kept() { self.open_store().await.map(Some) } else { Ok(None) };
        };
        let store = self.open_store().await?;
        if store.latest().is_some() {
            let problem = format!("Cannot fork into `{}`: it holds a snapshot already", store.path.display());
            return Err(Error::start(problem, "give the fork an empty `snapshotDir`"));
        }
        let adopt = move || {
            let seed = Store::open(&seed, "")?;
            seed.latest().map(|latest| store.adopt(&seed, &latest)).transpose()?;
            Ok(Some(store))
        };
        blocking(adopt).await.map_err(|error: OpenError| {
            Error::start(format!("Cannot take over the forked state: {error}"), "check the space on the disk")
        })
    }

    async fn attempt(&mut self, life: &Life, site: &Site, store: Option<&Arc<Store>>) -> Result<Attempt, Error> {
        let width = life.host_environment.get("IPYTHON_PROVISIONER_MAX_BOOTS").map(String::as_str);
        let permit = life.ending.run_until_cancelled(boot_gate::enter(width)).await;
        let Some(permit) = permit.filter(|_| !life.ending.is_cancelled()) else { return Ok(Attempt::Cancelled) };
        let (mut session, interpreter) = (self.spawn(life, site)?, &site.interpreter);
        // The wait for another machine takes nothing from this one.
        let permit = (!session.is_elsewhere()).then_some(permit);
        let failure = tokio::select! {
            biased;
            () = life.ending.cancelled() => Failure::Cancelled,
            prepared = self.prepare(&mut session, life, permit, store) => match prepared {
                Ok(()) => return Ok(Attempt::Ready(Box::new(session))),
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
            Failure::Cancelled => return Ok(Attempt::Cancelled),
            Failure::Poisoned => return Ok(Attempt::Again),
            Failure::Packages(message) => Error::Start(message),
            Failure::Silent => interpreter.problem(
                format!("it was not ready within {} ms{quoted}", self.options.placement.startup_timeout().as_millis()),
                "check that it is a Python interpreter, or raise `startupTimeoutMs`",
            ),
            Failure::Ended(_) if matches!(death.end, End::OutOfMemory(_)) => Error::start(
                format!("Cannot start the Python kernel: it {}", death.cause()),
                "raise `limits.memoryBytes`",
            ),
            Failure::Ended(_) if !was_ready => interpreter.ended_early(death.exit.code, &how, &stderr),
            Failure::Ended(_) => Error::start(
                format!("Cannot start the Python kernel: it {how} while it was being prepared{quoted}"),
                "check `bootstrapCode` and `pythonSkills`",
            ),
            Failure::Bootstrap(output) => {
                let stderr = Interpreter::quote(&output.stderr);
                bootstrap_failed(&format!("it raised an exception{stderr}\n{}", output.traceback))
            }
        })
    }

    fn spawn(&mut self, life: &Life, site: &Site) -> Result<Session, Error> {
        let mut start_code = self.options.skills_code.iter().chain(&self.options.bootstrap_code);
        if let Some(code) = start_code.find(|code| code.len() > MAX_CELL_BYTES) {
            return Err(Error::CellTooLarge(code.len()));
        }
        let Site { interpreter, placement } = site;
        let mut variables = self.options.placement.kernel_environment(&life.host_environment);
        if let Some(prefix) =
            interpreter.path().ancestors().nth(2).filter(|_| self.options.placement.environment.is_managed())
        {
            // So that uv, run by a cell, installs into the kernel's own environment.
            variables.insert("VIRTUAL_ENV".into(), prefix.to_string_lossy().into());
        }
        let (process, snapshots) = Process::spawn(&Launch {
            interpreter,
            placement,
            cwd: &self.options.placement.cwd,
            environment: &variables,
            settings: &Settings {
                cache: &self.folders().cache(&life.host_environment).join("bytecode"),
                scratch: &self.scratch,
                memory_bytes: self.options.placement.confinement.memory_bytes,
                is_offline: false,
                helpers: &self.options.helpers,
                tools: self.options.tools.as_deref().unwrap_or("{}"),
            },
        })?;
        let background = self.background.take().unwrap_or_else(|| self.new_background());
        let (keeper, handshake) = (Keeper::new(snapshots, &self.options.state), self.new_active(&Limits::default()));
        let calls = OpenCalls::new(self.desk.clone(), self.installer.clone(), self.output_folder.clone());
        let mut session = Session::new(process, keeper, calls, self.desk.clone(), handshake, background);
        session.stderr_log = self.options.state.snapshot_dir.as_deref().and_then(StderrLog::open);
        Ok(session)
    }

    async fn prepare(
        &mut self,
        session: &mut Session,
        life: &Life,
        permit: Option<boot_gate::Permit>,
        store: Option<&Arc<Store>>,
    ) -> Result<(), Failure> {
        let handshake = clock::timeout(self.options.placement.startup_timeout(), finish_step(session));
        handshake.await.ok_or(Failure::Silent)??;
        drop(permit);

        if self.installer.has_packages() {
            let install = Task::Invoke { function: INSTALL_FUNCTION };
            session.begin(self.new_active(&Limits::default()), &install, false, "{}");
            finish_step(session).await?;
        }
        self.restored = None;
        if let Some(store) = store {
            if self.options.state.snapshot_dir.is_some() {
                self.desk.reach(life, Stage::Restoring);
            }
            session.keeper.attach(store.clone());
            let known = self.poisoned.len();
            let restored = self.restore(session, life, store).await;
            self.restored = restored
                .map_err(|end| if self.poisoned.len() > known { Failure::Poisoned } else { Failure::Ended(end) })?;
        }

        self.desk.reach(life, Stage::Preparing);
        let steps = [("<pythonSkills>", &self.options.skills_code), ("<bootstrapCode>", &self.options.bootstrap_code)];
        for (filename, code) in steps {
            let Some(code) = code else { continue };
            session.settle().await.map_err(Failure::Ended)?;
            session.begin(
                self.new_active(&Limits::default()),
                &Task::Execute { filename, report_changes: false },
                false,
                code.clone(),
            );
            finish_step(session).await?;
        }
        // The state that an undo of the first cell returns to, or that an older harness's file gave.
        if self.options.state.history.is_some() || session.has_run_cells {
            let first_state = self.step(session, life, &Task::state(StateStep::Warm), true).await;
            if let Ok(done) = Fault::split(first_state).map_err(Failure::Ended)? {
                session.keeper.changed(done.copy);
            }
        }
        Ok(())
    }
}

/// Waits for a step of the start. What it printed reaches the first cell as background output.
async fn finish_step(session: &mut Session) -> Result<(), Failure> {
    while !session.is_free() {
        session.advance().await.map_err(Failure::Ended)?;
    }
    match session.active.take_if(|active| active.done.as_ref().is_some_and(|done| done.ename.is_some())) {
        Some(failed) => Err(Failure::Bootstrap(Box::new(failed.capture.finish(usize::MAX)))),
        None => {
            session.finish_step().and_then(|done| done.failure).map_or(Ok(()), |cause| Err(Failure::Packages(cause)))
        }
    }
}

fn bootstrap_failed(cause: &str) -> Error {
    Error::start(format!("Cannot start the Python kernel: `bootstrapCode` failed: {cause}"), "correct `bootstrapCode`")
}
