//! Runs a caller's cell, and makes its result.

use super::active::Active;
use super::death::{Death, End, list};
use super::desk::Life;
use super::driver::{Driver, Unanswered};
use super::outbox::Reply;
use super::protocol::Task;
use super::request::{Request, Work};
use super::result::{CellResult, CellStatus, Outcome};
use super::serve::Fault;
use super::session::Session;
use super::stop::StopReason;
use crate::error::Error;
use crate::output::{Capture, Captured};

pub const TIMEOUT_NOTICE: &str = "The cell timed out";

impl Driver {
    pub(super) async fn run_cell(&mut self, session: &mut Session, life: &Life, request: Request) -> Result<(), End> {
        let (id, Work::Cell { code, options }) = (request.id, &request.work) else { return Ok(()) };
        let (code, options) = (code.clone(), *options);
        let died = Error::Failed("The Python kernel ended before this cell could begin".into());
        self.unanswered = Some(Unanswered::Other(id, Err(died)));
        let mut rollback_to = None;
        if options.rollback_on_error {
            match Fault::split(self.pin_present_state(session, life).await)? {
                Ok(serial) => rollback_to = Some(serial),
                Err(error) => {
                    self.answer(id, Err(error));
                    return Ok(());
                }
            }
        }

        let count = self.desk.execution_count() + 1;
        self.desk.set_execution_count(count);
        let mut active = self.new_active(&options.limits.or(self.options.cells)).on_behalf_of(id, &options);
        let restart_notice = self.predecessor.as_ref().and_then(|death| death.restart_notice(self.restored.as_ref()));
        let save_notice =
            session.keeper.trouble.take().map(|cause| format!("The variables could not be saved: {cause}."));
        restart_notice.iter().chain(&save_notice).for_each(|notice| active.notice(&self.desk, notice));
        let task = Task::Execute { filename: &format!("<cell {count}>"), report_changes: options.report_changes };
        session.begin(active, &task, self.options.state.is_kept(), code.clone());
        session.running_cell = Some((count, code));
        self.unanswered = Some(Unanswered::Cell(request));
        self.drive(session, life, Some(id)).await?;
        // A process that was killed for memory before the cell ended is reported with this cell.
        if self.options.placement.confinement.memory_bytes.is_some() {
            session.catch_up_with_supervisor().await?;
        }

        // A cell that will not stop for a shutdown is answered once its kernel is gone.
        if life.shutdown.get().is_some() && session.active.as_ref().is_some_and(|active| active.done.is_none()) {
            return Ok(());
        }
        let (Some(active), Some(Unanswered::Cell(request))) = (session.take_active(), self.unanswered.take()) else {
            return Ok(());
        };
        self.unanswered = Some(Unanswered::Other(id, Err(Error::Failed("The cell's result was lost".into()))));
        let cell = self.cell_result(&request, active, None, &mut session.background);
        let failed = cell.status != CellStatus::Ok && !cell.still_running;
        self.unanswered = Some(Unanswered::Other(id, Ok(Reply::Cell(cell))));
        let rollback = match rollback_to.filter(|_| failed) {
            Some(serial) => Some(Fault::split(self.roll_back(session, life, serial).await)?),
            None => None,
        };
        if rollback_to.is_some() {
            session.keeper.unpin();
        }
        if let Some(Unanswered::Other(_, Ok(Reply::Cell(mut cell)))) = self.unanswered.take() {
            match rollback {
                Some(Ok(undone)) => {
                    cell.rolled_back = true;
                    undone.exceptions().iter().for_each(|line| cell.add_notice(line));
                }
                Some(Err(error)) => cell.add_notice(&format!("The cell could not be rolled back: {error}")),
                None => {}
            }
            self.answer(id, Ok(Reply::Cell(cell)));
        }
        Ok(())
    }

    pub(super) fn cell_result(
        &mut self,
        request: &Request,
        mut active: Active,
        death: Option<&Death>,
        background: &mut Capture,
    ) -> Box<CellResult> {
        let limits = request.work.limits().or(self.options.cells);
        let freed = active.done.as_mut().and_then(|done| done.freed.take());
        let changes = active.done.as_mut().and_then(|done| done.changes.take());
        let changes = changes.map(|changes| changes.after_deleting(freed.as_deref().unwrap_or_default()));
        let system_exit = active.done.as_mut().and_then(|done| done.system_exit.take());
        let outcome = match (active.done.take(), death) {
            (Some(done), _) => done.ename.map_or(Outcome::Finished, |ename| Outcome::Raised { ename }),
            (None, Some(death)) => Outcome::Lost { exit: death.exit.clone(), error: death.error() },
            (None, None) => Outcome::Abandoned,
        };
        let stop = active.ladder.reason();
        let timeout = limits.timeout_ms.filter(|_| stop == Some(StopReason::Deadline));
        let notices = [
            timeout.map(|ms| format!("{TIMEOUT_NOTICE} after {ms} ms and was interrupted.")),
            active.capture.dropped_displays(),
            freed.as_ref().filter(|names| !names.is_empty()).map(|names| {
                format!(
                    "To free memory, what the cell had set was deleted: {}.",
                    list(names.iter().map(String::as_str))
                )
            }),
            death.and_then(Death::escalation_notice),
        ];
        notices.iter().flatten().for_each(|notice| active.notice(&self.desk, notice));
        let background = if background.is_empty() {
            Captured::default()
        } else {
            std::mem::replace(background, self.new_background()).finish(limits.output_chars())
        };
        let mut cell = Box::new(CellResult {
            imported: changes.as_ref().map(|changes| changes.imported.clone()).unwrap_or_default(),
            changes,
            system_exit,
            notices: active.notices,
            duration_ms: active.started.elapsed().as_secs_f64() * 1000.0,
            execution_count: self.desk.execution_count(),
            restart: self.predecessor.take().map(|death| death.restart(self.restored.as_ref())),
            native_recoveries: active.recovery.map(|recovery| recovery.replies).unwrap_or_default(),
            ..CellResult::new(outcome, stop, active.capture.finish(limits.output_chars()), background)
        });
        let passed_limit = stop == Some(StopReason::Memory) || (stop.is_none() && freed.is_some());
        if let Some(limit) =
            self.options.placement.confinement.memory_bytes.filter(|_| passed_limit && cell.kernel_exit.is_none())
        {
            cell.blame_memory(limit);
        }
        if let Work::Cell { code, .. } = &request.work {
            self.notebook.lock().add(&String::from_utf8_lossy(code), &cell);
        }
        cell
    }
}
