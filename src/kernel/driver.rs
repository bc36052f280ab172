//! The task that owns a provisioner's kernels, one after another, and runs the queue against each.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedReceiver;

use super::active::Active;
use super::death::{Death, End};
use super::desk::{Desk, Life, Order};
use super::options::{Limits, Options};
use super::outbox::Reply;
use super::protocol::ToKernel;
use super::request::{Request, RequestId, Work};
use super::result::{CellResult, Outcome};
use super::session::{Remains, Session};
use super::stop::{Ladder, Step, StopReason};
use crate::error::Error;
use crate::frame::Frame;
use crate::output::{Capture, Captured, OutputFolder};
use crate::runtime::{self, sleep_until};

pub struct Driver {
    pub(super) options: Options,
    pub(super) desk: Arc<Desk>,
    /// A temporary folder that goes with the provisioner. It is made on first use.
    pub(super) scratch: PathBuf,
    pub(super) output_folder: Arc<OutputFolder>,
    /// Background output that a dead kernel left for the next result.
    pub(super) background: Option<Capture>,
    /// The previous kernel, until a result of its replacement has told of it.
    predecessor: Option<Death>,
    /// The request that is with the kernel.
    request: Option<Request>,
}

impl Driver {
    /// How long a kernel that is on its way out may take, before it is killed.
    pub(super) const EXIT_WAIT: Duration = Duration::from_secs(1);

    pub fn new(options: Options, desk: Arc<Desk>) -> Self {
        let scratch = options.temp_dir.join(format!("ipython-provisioner-{:x}", uuid::Uuid::new_v4().as_u64_pair().1));
        let output_folder = OutputFolder::new(scratch.clone());
        Self { options, desk, scratch, output_folder, background: None, predecessor: None, request: None }
    }

    pub async fn run(mut self, mut orders: UnboundedReceiver<Order>) {
        while let Some(order) = orders.recv().await {
            match order {
                Order::Live(life) => self.live(&life).await,
                Order::Confirm(id) => self.desk.outbox.settle(id, Ok(Reply::Nothing)),
                Order::Close(id) => {
                    let scratch = self.scratch.clone();
                    let _ = runtime::blocking(move || std::fs::remove_dir_all(scratch)).await;
                    orders.close();
                    id.into_iter().for_each(|id| self.desk.outbox.settle(id, Ok(Reply::Nothing)));
                }
            }
        }
    }

    async fn live(&mut self, life: &Life) {
        let mut session = match self.start(life).await {
            Ok(Some(session)) => session,
            Ok(None) => return,
            Err(error) => return self.desk.ended(life, Some(error)),
        };
        self.desk.started(life, session.pid.unwrap_or_default());
        let end = tokio::select! {
            biased;
            () = life.killed.cancelled() => End::Killed,
            end = self.serve(&mut session, life) => end,
        };
        self.desk.ended(life, None);
        if end == End::Died {
            session.wait_for_exit(Self::EXIT_WAIT).await;
        }
        self.bury(session.close(end).await);
    }

    async fn serve(&mut self, session: &mut Session, life: &Life) -> End {
        loop {
            let served = match self.next_request(session, life).await {
                Ok(Some(request)) => self.run_request(session, life, request).await,
                Ok(None) => break,
                Err(end) => Err(end),
            };
            if let Err(end) = served {
                return end;
            }
        }
        if life.killed.is_cancelled() {
            return End::Killed;
        }
        while let Some(until) = draining_until(session, life) {
            if let Err(end) = self.wait(session, life, Some(until)).await {
                return end;
            }
        }
        if session.is_free() {
            session.ask_to_exit();
            session.wait_for_exit(Self::EXIT_WAIT).await;
        }
        End::ShutDown
    }

    /// Waits until there is a request and the kernel is free for it. Gives nothing once the life is ending.
    async fn next_request(&self, session: &mut Session, life: &Life) -> Result<Option<Request>, End> {
        let mut blocked: Option<(RequestId, Ladder)> = None;
        while !life.ending.is_cancelled() {
            if session.is_free() {
                blocked = None;
                if let Some(request) = self.desk.take(life) {
                    return Ok(Some(request));
                }
            } else {
                let (first, now) = (self.desk.first_in_queue(life), Instant::now());
                blocked = first.map(|id| match blocked.take() {
                    Some(same) if same.0 == id => same,
                    _ => (id, Ladder::behind_stuck_cell(now)),
                });
                match blocked.as_mut().and_then(|(id, ladder)| Some((*id, ladder.step(now)?))) {
                    Some((_, Step::Interrupt)) => session.interrupt(),
                    Some((id, Step::GiveUp | Step::Kill)) => self.desk.turn_away(id, Error::Busy),
                    None => {}
                }
            }
            self.wait(session, life, blocked.as_ref().and_then(|(_, ladder)| ladder.due())).await?;
        }
        Ok(None)
    }

    /// Waits for anything to happen.
    async fn wait(&self, session: &mut Session, life: &Life, until: Option<Instant>) -> Result<(), End> {
        tokio::select! {
            biased;
            advanced = session.advance() => advanced,
            () = self.desk.changed() => Ok(()),
            () = sleep_until(until) => Ok(()),
            () = life.ending.cancelled(), if !life.ending.is_cancelled() => Ok(()),
        }
    }

    async fn run_request(&mut self, session: &mut Session, life: &Life, request: Request) -> Result<(), End> {
        let id = request.id;
        self.dispatch(session, &request);
        self.request = Some(request);
        loop {
            let (now, paused, draining) = (Instant::now(), session.waits_on_host(), draining_until(session, life));
            let Some(active) = session.active.as_mut().filter(|active| active.done.is_none()) else { break };
            active.ladder.set_paused(paused, now);
            if life.killed.is_cancelled() {
                return Err(End::Killed);
            } else if life.shutdown.get().is_some() && draining.is_none() {
                active.ladder.hurry(now);
            } else if self.desk.is_aborted(id) {
                active.ladder.stop(StopReason::Abort, now);
            }
            let (step, due) = (active.ladder.step(now), active.ladder.due().into_iter().chain(draining).min());
            match step {
                Some(Step::Interrupt) => session.interrupt(),
                Some(Step::GiveUp) => break,
                Some(Step::Kill) => return Err(End::Escalated),
                None => {}
            }
            self.wait(session, life, due).await?;
        }
        // A cell that will not stop for a shutdown is answered once its kernel is gone.
        let is_doomed =
            life.shutdown.get().is_some() && session.active.as_ref().is_some_and(|active| active.done.is_none());
        if !is_doomed && let Some(active) = session.take_active() {
            self.answer(active, None, &mut session.background, &session.names);
        }
        Ok(())
    }

    fn dispatch(&mut self, session: &mut Session, request: &Request) {
        match &request.work {
            Work::Cell { code, options } => {
                let count = self.desk.execution_count() + 1;
                self.desk.set_execution_count(count);
                let limits = options.limits.or(self.options.cells);
                let mut active = self.new_active(&limits).on_behalf_of(request.id, options);
                if let Some(notice) = self.predecessor.as_ref().and_then(|death| death.restart().1) {
                    active.notice(&self.desk, &notice);
                }
                let filename = &format!("<cell {count}>");
                session.begin(active, |id| Frame::new(&ToKernel::Execute { id, filename }, code.clone()));
            }
            Work::ListNames => {
                session.begin(self.new_active(&Limits::default()), |id| Frame::new(&ToKernel::Names { id }, ""));
            }
        }
    }

    pub(super) fn new_active(&self, limits: &Limits) -> Active {
        Active::new(Capture::new(&self.output_folder, limits.output_chars()), limits)
    }

    fn answer(&mut self, active: Active, death: Option<&Death>, background: &mut Capture, names: &[String]) {
        let Some(Request { id, work, .. }) = self.request.take() else { return };
        let answer = match work {
            Work::Cell { options, .. } => {
                let limits = options.limits.or(self.options.cells);
                Ok(Reply::Cell(Box::new(self.cell_result(active, &limits, death, background))))
            }
            Work::ListNames => {
                // It prints nothing itself, so whatever came meanwhile is background.
                active.capture.pass_to(background);
                match (active.done, active.ladder.reason()) {
                    (Some(_), _) => Ok(Reply::Names(names.to_vec())),
                    (None, Some(_)) => Err(Error::Aborted),
                    (None, None) => Ok(Reply::Nothing),
                }
            }
        };
        self.desk.outbox.settle(id, answer);
    }

    fn cell_result(
        &mut self,
        mut active: Active,
        limits: &Limits,
        death: Option<&Death>,
        background: &mut Capture,
    ) -> CellResult {
        let outcome = match (active.done.take(), death) {
            (Some(done), _) => done.ename.map_or(Outcome::Finished, |ename| Outcome::Raised { ename }),
            (None, Some(death)) => Outcome::Lost { exit: death.exit.clone(), error: death.error() },
            (None, None) => Outcome::Abandoned,
        };
        let stop = active.ladder.reason();
        if let (Some(StopReason::Deadline), Some(ms)) = (stop, limits.timeout_ms) {
            active.notice(&self.desk, &format!("The cell timed out after {ms} ms and was interrupted."));
        }
        for notice in
            [active.capture.dropped_displays(), death.and_then(Death::escalation_notice)].into_iter().flatten()
        {
            active.notice(&self.desk, &notice);
        }
        let background = if background.is_empty() {
            Captured::default()
        } else {
            std::mem::replace(background, self.new_background()).finish(limits.output_chars())
        };
        CellResult {
            duration_ms: active.started.elapsed().as_secs_f64() * 1000.0,
            execution_count: self.desk.execution_count(),
            restart: self.predecessor.take().map(|death| death.restart().0),
            native_recoveries: active.recovery.map(|recovery| recovery.replies).unwrap_or_default(),
            ..CellResult::new(outcome, stop, active.capture.finish(limits.output_chars()), background)
        }
    }

    fn bury(&mut self, Remains { death, active, mut background, never_begun }: Remains) {
        if let Some(active) = active {
            // The kernel died while idle, a moment before we knew. The cell has not run, so the next kernel can run it.
            let deserves_another = never_begun && death.end == End::Died && active.ladder.reason().is_none();
            match self.request.take_if(|request| deserves_another && request.work.starts_kernel() && !request.bounced) {
                Some(request) => {
                    active.capture.pass_to(&mut background);
                    self.desk.set_execution_count(self.desk.execution_count() - 1);
                    self.desk.put_back(Request { bounced: true, ..request });
                }
                None => self.answer(active, Some(&death), &mut background, &death.names),
            }
        }
        self.background = Some(background);
        // If no result has told of an earlier death, that one took the variables.
        self.predecessor.get_or_insert(death);
    }
}

/// While a shutdown is giving open host calls time to finish, when that time is up.
fn draining_until(session: &Session, life: &Life) -> Option<Instant> {
    const DRAIN_WAIT: Duration = Duration::from_secs(2);
    let (how, asked) = life.shutdown.get()?;
    Some(*asked + DRAIN_WAIT)
        .filter(|&until| how.drain_host_requests && !session.calls.is_empty() && Instant::now() < until)
}
