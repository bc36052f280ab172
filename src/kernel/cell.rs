//! Runs one cell on a live kernel, makes its result, and rolls it back if it is to be.

use super::files::{Baseline, add_findings, finish_watch};
use super::notice::Notice;
use super::options::CellOptions;
use super::request::Request;
use super::results::{SentCell, add_notice};
use super::serve::{Server, Unanswered};
use crate::error::{Code, Error};
use crate::events::{CellResult, Reply};
use crate::session::{ActiveRequest, End, Fault, RunningCell, Task};
use crate::store::Serial;
use crate::types::CellStatus;

impl Server<'_> {
    pub(super) async fn run_cell(
        &mut self,
        code: bytes::Bytes,
        options: CellOptions,
        request: Request,
    ) -> Result<(), End> {
        let (id, limits) = (request.id, options.limits.or(self.options.cells));
        let pinned =
            if options.rollback_on_error { Some(Fault::split(self.state.pin(self.session).await)?) } else { None };
        let before = match pinned.transpose() {
            Ok(before) => before,
            Err(error) => {
                self.answer(id, Err(error));
                return Ok(());
            }
        };

        let baseline = match self.watch_cell(id, options.report_files).await {
            Ok(baseline) => baseline,
            Err(end) => {
                // The cell has not run, so the next kernel can run it.
                if !request.is_retry {
                    *self.unanswered = None;
                    self.queue.put_back(Request { is_retry: true, ..request });
                }
                return Err(end);
            }
        };
        if !matches!(baseline, Baseline::Unwanted) && (self.queue.is_aborted(id) || !self.session.is_free()) {
            self.state.unpin();
            finish_watch(self.files, self.state, false).await;
            self.answer(id, request.work.when_aborted(self.queue.execution_count()));
            return Ok(());
        }
        let unkept = if let Baseline::Local(unkept) = &baseline { &unkept[..] } else { &[] };

        let number = self.queue.execution_count() + 1;
        self.queue.set_execution_count(number);
        let mut active =
            ActiveRequest { id: Some(id), listeners: options.listeners, ..self.session.new_request(&limits) };
        self.state.record_beginning(number);
        let mut too_large = self.state.take_too_large();
        too_large.retain(|loss| self.session.names.contains(&loss.name));
        self.results.begin(&mut active, self.state.unreported_failure.take(), &too_large, unkept);
        // An undo needs to know what the cell itself did, which neither a frozen copy nor a pickle tells.
        let is_watched = options.report_changes || before.is_some() || self.options.state.history.is_some();
        let filename = &format!("<cell {number}>");
        let task = Task::Execute { filename, report_changes: is_watched, has_inputs: options.has_inputs };
        self.session.begin(active, &task, self.state.is_kept(), code.clone());
        self.session.running_cell = Some(RunningCell { number, code: code.clone(), is_watched });
        let (reports_changes, reports_files) = (options.report_changes, options.report_files);
        *self.unanswered =
            Some(Unanswered::Cell(request, SentCell { number, code, limits, reports_changes, reports_files }));
        self.follow(Some(id)).await?;
        // A process that was killed for a limit before the cell ended is reported with this cell.
        let confinement = &self.options.placement.confinement;
        if confinement.memory_bytes.is_some() || confinement.processes.is_some() {
            self.session.catch_up_with_supervisor().await?;
        }
        // A cell that will not stop for a shutdown is answered once its kernel is gone.
        if self.run.shutdown.get().is_some() && self.session.running_cell.is_some() {
            return Ok(());
        }
        let (Some(active), Some(Unanswered::Cell(_, sent))) = (self.session.take_active(), self.unanswered.take())
        else {
            unreachable!("both were set above");
        };
        *self.unanswered =
            Some(Unanswered::Other(id, Err(Error::failed(Code::KernelDied, "The cell's result was lost"))));
        let cell = self.results.finish(&sent, active, None, &mut self.session.background);
        let has_exited_well =
            cell.status == CellStatus::Error && cell.system_exit.as_ref().is_some_and(|exit| exit.is_success());
        let has_failed = cell.status != CellStatus::Ok && !has_exited_well && !cell.still_running;
        *self.unanswered = Some(Unanswered::Other(id, Ok(Reply::Cell(cell))));
        if let Some(findings) = self.files_of_cell(id, baseline).await?
            && let Some(cell) = result_in(self.unanswered)
        {
            add_findings(cell, findings, reports_files, &mut self.results.were_files_unknown);
        }
        if let Some(before) = before {
            if has_failed {
                self.roll_back(before).await?;
            }
            self.state.unpin();
        }
        if let Some(Unanswered::Other(_, answer)) = self.unanswered.take() {
            self.answer(id, answer);
        }
        Ok(())
    }

    /// Notes the outcome in the result that waits in `unanswered`.
    async fn roll_back(&mut self, before: Serial) -> Result<(), End> {
        self.watch_departure().await;
        let (outcome, end) = match Fault::split(self.state.roll_back(self.session, before).await) {
            Ok(outcome) => (outcome, None),
            Err(end) => (Err(Error::failed(Code::KernelDied, "The Python kernel ended meanwhile.")), Some(end)),
        };
        let target = outcome.is_ok().then_some(before);
        if let Some(cell) = result_in(self.unanswered) {
            cell.rolled_back = outcome.is_ok();
            cell.exact = outcome.as_ref().ok().map(|undone| undone.exact);
            cell.inexact_reason = outcome.as_ref().ok().and_then(|undone| undone.inexact_reason.clone());
            match outcome {
                Ok(undone) if undone.kept.is_empty() && undone.failed.is_empty() => {}
                Ok(undone) => add_notice(cell, &Notice::RolledBackInPart(&undone)),
                Err(error) => add_notice(cell, &Notice::RollbackFailed(error)),
            }
        }
        end.map_or(Ok(()), Err)?;
        if let Some((files, cell)) = self.check_out_files(target).await?.zip(result_in(self.unanswered)) {
            if !files.kept.is_empty() {
                add_notice(cell, &Notice::FilesNotRolledBack(&files.kept));
            }
            cell.rolled_back_files = Some(files);
        }
        Ok(())
    }
}

fn result_in(unanswered: &mut Option<Unanswered>) -> Option<&mut CellResult> {
    if let Some(Unanswered::Other(_, Ok(Reply::Cell(cell)))) = unanswered { Some(cell) } else { None }
}
