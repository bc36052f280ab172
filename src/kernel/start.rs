//! Brings a kernel up: the gates, the spawn, the handshake, the restore and the bootstrap code.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::death::describe_end;
use super::options::Options;
use super::queue::{KernelRun, RequestQueue};
use super::request::SeedSlot;
use crate::error::{Code, Error};
use crate::events::Stage;
use crate::output::{Capture, Captured, StderrLog};
use crate::packages::INSTALL_FUNCTION;
use crate::placement::{Folders, Interpreter, ProjectChoice, Target};
use crate::process::{Bundle, Process, Settings, boot_gate};
use crate::runtime::clock;
use crate::session::{End, Fault, ForkedProcess, Host, Session, SessionEnd, Task};
use crate::state::{Lineage, Restored, Seed, State};

pub const MAX_CELL_BYTES: usize = 16 << 20;

/// Why a spawned process did not become a kernel.
enum Failure {
    Cancelled,
    Silent,
    Ended(End),
    /// Loading something cost the process. The next one passes it over.
    Poisoned,
    Packages(String),
    Bootstrap(Box<Captured>),
    Other(Error),
}

enum Attempt {
    Ready(Box<Started>),
    Again,
    Cancelled,
}

pub struct Started {
    pub session: Session,
    pub restored: Option<Restored>,
}

pub struct Start<'a> {
    pub run: &'a KernelRun,
    pub options: &'a Options,
    pub queue: &'a RequestQueue,
    pub host: &'a Arc<Host>,
    pub state: &'a mut State,
    pub scratch: &'a Path,
    /// Each session takes it, and gives it back if it fails.
    pub background: &'a mut Option<Capture>,
}

impl Start<'_> {
    /// Gives nothing if the run ended meanwhile. No process is left unless a session is returned.
    pub async fn run(&mut self, seed: &SeedSlot, choice: &ProjectChoice) -> Result<Option<Started>, Error> {
        let (run, options) = (self.run, self.options);
        if run.ending.run_until_cancelled(self.queue.gate.cancelled()).await.is_none() {
            return Ok(None);
        }
        let (variables, snapshots) = (&run.host_environment, options.state.snapshot_dir.as_deref());
        let project = choice.choose(&options.placement, variables, snapshots);
        // A cloned repository may have planted that environment, so a prewarm must not run it.
        if project.is_some() && self.queue.end_unless_awaited(run) {
            return Ok(None);
        }
        let started = self.start_in(project.clone(), seed).await?;
        Ok(started.inspect(|_| choice.keep(project, &options.placement, variables, snapshots)))
    }

    async fn start_in(&mut self, project: Option<PathBuf>, seed: &SeedSlot) -> Result<Option<Started>, Error> {
        let run = self.run;
        let preflight = async {
            self.queue.report_stage(run, Stage::Starting);
            let (placement, installer) = (&self.options.placement, &self.host.installer);
            let target = placement.resolve(&run.host_environment, project, installer, &self.folders()).await?;
            let seed = seed.lock().take();
            let Some(Seed { form, lineage, .. }) = seed else {
                return self.state.open().await.map(|()| (target, None, None));
            };
            let process = self.state.open_from_seed(form, &lineage).await?;
            Ok((target, process, Some(lineage)))
        };
        let Some((target, process, lineage)) = run.ending.run_until_cancelled(preflight).await.transpose()? else {
            return Ok(None);
        };
        match (process, &lineage) {
            (Some(process), Some(lineage)) => return self.start_fork(process, lineage).await.map(Some),
            (_, Some(_)) => {}
            (_, None) => {
                if let Some((session, restored)) = self.state.revive(self.background).await {
                    return Ok(Some(Started { session, restored: Some(restored) }));
                }
            }
        }
        loop {
            match self.attempt(&target, lineage.as_ref()).await? {
                Attempt::Ready(started) => return Ok(Some(*started)),
                Attempt::Cancelled => return Ok(None),
                Attempt::Again => {}
            }
        }
    }

    /// The process has its parent's whole state, so there is nothing to restore and no start-up code to run.
    async fn start_fork(&mut self, process: ForkedProcess, lineage: &Lineage) -> Result<Started, Error> {
        let background = self.background.take().expect("no other session has it");
        let mut session = connect_to_fork(process, self.run, self.options, self.scratch, self.host, background).await?;
        session.stderr_log = self.options.state.snapshot_dir.as_deref().and_then(StderrLog::open);
        let arrival = async {
            let restored = self.state.arrive(&mut session).await?;
            self.state.reseed(&mut session, lineage).await?;
            self.state.record_start(&mut session).await?;
            Ok(restored)
        };
        match Fault::split(arrival.await) {
            Ok(Ok(restored)) => Ok(Started { session, restored: Some(restored) }),
            Ok(Err(error)) => Err(fork_failed(session, error).await),
            Err(_) => Err(fork_failed(session, "it died").await),
        }
    }

    fn folders(&self) -> Folders<'_> {
        let snapshots = self.options.state.snapshot_dir.as_deref();
        Folders { scratch: self.scratch, output: self.host.output_folder.path(), snapshots }
    }

    async fn attempt(&mut self, target: &Target, lineage: Option<&Lineage>) -> Result<Attempt, Error> {
        let run = self.run;
        let width = run.host_environment.get("IPYTHON_PROVISIONER_MAX_BOOTS").map(String::as_str);
        let permit = run.ending.run_until_cancelled(boot_gate::enter(width)).await;
        let Some(permit) = permit.filter(|_| !run.ending.is_cancelled()) else { return Ok(Attempt::Cancelled) };
        let (mut session, interpreter) = (self.spawn(target)?, &target.interpreter);
        // The permit limits how many interpreters boot on this machine's cores at once, which a remote one does not use.
        let permit = (!session.is_remote()).then_some(permit);
        let failure = tokio::select! {
            biased;
            () = run.ending.cancelled() => Failure::Cancelled,
            prepared = self.prepare(&mut session, permit, lineage) => match prepared {
                Ok(restored) => return Ok(Attempt::Ready(Box::new(Started { session, restored }))),
                Err(failure) => failure,
            },
        };
        if matches!(failure, Failure::Ended(End::Died)) {
            session.wait_for_exit().await;
        }
        let was_ready = session.pid.is_some();
        let SessionEnd { end, exit, active, background, .. } = session.close(End::Died).await;
        *self.background = Some(background);
        let stderr = active.map(|active| active.capture.finish(usize::MAX).stderr).unwrap_or_default();
        let (how, quoted) = (exit.describe(), Interpreter::quote(&stderr));
        Err(match failure {
            Failure::Cancelled => return Ok(Attempt::Cancelled),
            Failure::Other(error) => error,
            Failure::Poisoned => return Ok(Attempt::Again),
            Failure::Packages(message) => Error::Start(self.host.installer.explain(message)),
            Failure::Silent => interpreter.problem(
                format!("it was not ready within {} ms{quoted}", self.options.placement.startup_timeout().as_millis()),
                &["check that it is a Python interpreter", "raise {startupTimeoutMs}"],
            ),
            Failure::Ended(_) if matches!(end, End::OutOfMemory(_)) => Error::start(
                Code::StartFailed,
                format!("Cannot start the Python kernel: it {}", describe_end(&end, &exit)),
                &["raise {limits.memoryBytes}"],
            ),
            Failure::Ended(_) if !was_ready => interpreter.ended_early(exit.code, &how, &stderr),
            Failure::Ended(_) => Error::start(
                Code::StartFailed,
                format!("Cannot start the Python kernel: it {how} while it was being prepared{quoted}"),
                &["check {bootstrapCode} and {pythonSkills}"],
            ),
            Failure::Bootstrap(output) => {
                let stderr = Interpreter::quote(&output.stderr);
                bootstrap_failed(&format!("it raised an exception{stderr}\n{}", output.traceback))
            }
        })
    }

    fn spawn(&mut self, target: &Target) -> Result<Session, Error> {
        let mut start_code = self.options.skills_code.iter().chain(&self.options.bootstrap_code);
        if let Some(code) = start_code.find(|code| code.len() > MAX_CELL_BYTES) {
            return Err(Error::CellTooLarge(code.len()));
        }
        let mut variables = self.options.placement.kernel_environment(&self.run.host_environment);
        if let Some(prefix) =
            target.interpreter.path().ancestors().nth(2).filter(|_| self.options.placement.environment.is_managed())
        {
            // So that uv, run by a cell, installs into the kernel's own environment.
            variables.insert("VIRTUAL_ENV".into(), prefix.to_string_lossy().into());
        }
        let cache = bytecode_cache(self.run, self.scratch);
        let process =
            target.spawn(&self.options.placement.cwd, &variables, settings(self.options, &cache, self.scratch))?;
        let background = self.background.take().expect("no other session has it");
        let mut session = Session::new(process, self.host.clone(), background);
        session.stderr_log = self.options.state.snapshot_dir.as_deref().and_then(StderrLog::open);
        Ok(session)
    }

    async fn prepare(
        &mut self,
        session: &mut Session,
        permit: Option<boot_gate::Permit>,
        lineage: Option<&Lineage>,
    ) -> Result<Option<Restored>, Failure> {
        let handshake = clock::timeout(self.options.placement.startup_timeout(), finish_step(session));
        handshake.await.ok_or(Failure::Silent)??;
        drop(permit);

        if self.host.installer.has_packages() {
            session.begin_step(&Task::Invoke { function: INSTALL_FUNCTION }, false, "{}");
            finish_step(session).await?;
        }
        if self.options.state.snapshot_dir.is_some() {
            self.queue.report_stage(self.run, Stage::Restoring);
        }
        let known = self.state.values_to_avoid();
        let restored = self.state.restore(session).await;
        let restored = restored.map_err(|end| {
            if self.state.values_to_avoid() > known { Failure::Poisoned } else { Failure::Ended(end) }
        })?;

        self.queue.report_stage(self.run, Stage::Preparing);
        let steps = [("<pythonSkills>", &self.options.skills_code), ("<bootstrapCode>", &self.options.bootstrap_code)];
        for (filename, code) in steps {
            let Some(code) = code else { continue };
            session.await_interrupts().await.map_err(Failure::Ended)?;
            session.begin_step(
                &Task::Execute { filename, report_changes: false, has_inputs: false },
                false,
                code.clone(),
            );
            finish_step(session).await?;
        }
        if let Some(lineage) = lineage {
            Fault::split(self.state.reseed(session, lineage).await).map_err(Failure::Ended)?.map_err(Failure::Other)?;
        }
        self.state.record_start(session).await.map_err(Failure::Ended)?;
        Ok(restored)
    }
}

fn bytecode_cache(run: &KernelRun, scratch: &Path) -> PathBuf {
    Folders { scratch, output: scratch, snapshots: None }.cache(&run.host_environment).join("bytecode")
}

fn settings<'a>(options: &'a Options, cache: &'a Path, scratch: &'a Path) -> Settings<'a> {
    Settings {
        cache,
        scratch,
        memory_bytes: options.placement.confinement.memory_bytes,
        processes: options.placement.confinement.processes,
        is_offline: false,
        helpers: &options.helpers,
        tools: options.tools.as_deref().unwrap_or("{}"),
    }
}

/// Gives a process that another provisioner's frozen copy has started a session of ours, and waits until it is ready.
pub async fn connect_to_fork(
    ForkedProcess { waiting, sequence }: ForkedProcess,
    run: &KernelRun,
    options: &Options,
    scratch: &Path,
    host: &Arc<Host>,
    background: Capture,
) -> Result<Session, Error> {
    let bundle = Bundle::new(&settings(options, &bytecode_cache(run, scratch), scratch));
    let variables = options.placement.kernel_environment(&run.host_environment);
    let process = Process::adopt_fork(waiting, variables, bundle, &options.temp_dir).map_err(|error| {
        if error.kind() == ErrorKind::BrokenPipe { cannot_fork("it died") } else { cannot_fork(error) }
    })?;
    let mut session = Session::new(process, host.clone(), background).numbering_from(sequence);
    match clock::timeout(options.placement.startup_timeout(), finish_step(&mut session)).await {
        Some(Ok(())) => Ok(session),
        Some(Err(_)) => Err(fork_failed(session, "it died").await),
        None => Err(fork_failed(session, "it did not answer").await),
    }
}

async fn fork_failed(session: Session, cause: impl std::fmt::Display) -> Error {
    session.close(End::Died).await;
    cannot_fork(cause)
}

fn cannot_fork(cause: impl std::fmt::Display) -> Error {
    let problem = format!("Cannot start a copy of the Python kernel: {cause}");
    let hints = &["try again", "check the system's limits on processes, memory and open files"];
    Error::start(Code::StartFailed, problem, hints)
}

/// Waits for a step of the start. What it printed reaches the first cell as background output.
async fn finish_step(session: &mut Session) -> Result<(), Failure> {
    while !session.is_free() {
        session.advance().await.map_err(Failure::Ended)?;
    }
    match session.active.take_if(|active| active.answer.as_ref().is_some_and(|answer| answer.done.ename.is_some())) {
        Some(failed) => Err(Failure::Bootstrap(Box::new(failed.capture.finish(usize::MAX)))),
        None => session
            .finish_step()
            .and_then(|answer| answer.done.failure)
            .map_or(Ok(()), |cause| Err(Failure::Packages(cause))),
    }
}

fn bootstrap_failed(cause: &str) -> Error {
    Error::start(
        Code::BootstrapFailed,
        format!("Cannot start the Python kernel: `bootstrapCode` failed: {cause}"),
        &["correct {bootstrapCode}"],
    )
}
