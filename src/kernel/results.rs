//! Makes the results of cells. It outlives each kernel, since a result also tells of the kernel before its own.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::death::{Death, restart_from};
use super::notebook::Notebook;
use super::notice::Notice;
use crate::events::{CellResult, notice_line};
use crate::output::{Capture, Captured, Cut, Output, Stream};
use crate::session::{ActiveRequest, End, Host, Limits, StopReason};
use crate::state::Restored;
use crate::types::{CellError, CellStatus, KeptFile, Loss, NoticeKind, Restart, RestartReason, size};

/// A cell that has been sent to a kernel.
pub struct SentCell {
    pub number: u64,
    pub code: bytes::Bytes,
    pub limits: Limits,
    /// The kernel also reports changes for the history, when the caller has not asked for them.
    pub reports_changes: bool,
    pub reports_files: bool,
}

pub struct Results {
    pub host: Arc<Host>,
    pub notebook: Arc<Mutex<Notebook>>,
    pub cwd: PathBuf,
    pub memory_limit: Option<u64>,
    /// How much background output is held between results.
    pub background_chars: usize,
    /// The previous kernel, until a result of its replacement has told of it.
    pub predecessor: Option<Death>,
    /// What the present kernel began with.
    pub restored: Option<Restored>,
    /// What the first kernel lacks of the state that it resumed, until a result has told of it.
    pub resume: Option<Restart>,
    /// Those of the running cell.
    pub notices: Vec<(NoticeKind, String)>,
    /// Whether the last watch on the folder gave up.
    pub were_files_unknown: bool,
}

impl Results {
    pub fn new_background(&self) -> Capture {
        Capture::new(&self.host.output_folder, self.background_chars).merging_streams()
    }

    /// Notes what a new kernel began with. It has the state after `cell`, and lacks `missing` later ones.
    pub fn note_start(&mut self, restored: Option<Restored>, cell: u64, missing: u64) {
        let report = restored.as_ref().map(|restored| &restored.report);
        if missing > 0 {
            self.resume = Some(restart_from(RestartReason::Killed, report, cell, missing));
        } else if self.predecessor.is_none() && report.is_some_and(|report| !report.failed.is_empty()) {
            self.resume = Some(restart_from(RestartReason::Requested, report, cell, 0));
        }
        self.restored = restored;
    }

    /// A restart that no result has told of yet must not name as restored what an undo has removed since.
    pub fn note_undo(&mut self, names: &[String]) {
        let names: HashSet<_> = names.iter().collect();
        let resumed = self.resume.iter_mut().map(|resume| &mut resume.restored);
        let restarted = self.restored.iter_mut().map(|restored| &mut restored.report.restored);
        resumed.chain(restarted).for_each(|restored| restored.retain(|name| names.contains(name)));
    }

    /// Begins a cell's stderr with what has gone wrong since the last result.
    pub fn begin(
        &mut self,
        request: &mut ActiveRequest,
        save_failure: Option<String>,
        too_large: &[Loss],
        unkept: &[KeptFile],
    ) {
        let death = self.predecessor.as_ref().filter(|death| !matches!(death.end, End::Killed | End::ShutDown));
        let gap = self.resume.as_ref().and_then(|resume| resume.as_of_cell.zip(resume.missing_cells));
        let notices = [
            gap.map(|(cell, missing)| Notice::Resumed { cell, missing }),
            death.map(|death| Notice::Restarted { death, restored: self.restored.as_ref() }),
            save_failure.map(|cause| Notice::SaveFailed { cause }),
            (!too_large.is_empty()).then_some(Notice::TooLarge(too_large)),
            (!unkept.is_empty()).then_some(Notice::FilesNotKept(unkept)),
        ];
        self.notices = notices.iter().flatten().map(|notice| self.write(request, notice)).collect();
    }

    fn write(&self, request: &mut ActiveRequest, notice: &Notice<'_>) -> (NoticeKind, String) {
        let line = notice.to_string();
        request.write_notice(&self.host.events, notice.kind(), &line);
        (notice.kind(), line)
    }

    fn take(&self, background: &mut Capture, chars: usize) -> Captured {
        if background.is_empty() {
            return Captured::default();
        }
        std::mem::replace(background, self.new_background()).finish(chars)
    }

    /// A result that has only what `background` holds, if that is anything.
    pub fn of_background(&self, background: &mut Capture) -> Option<Box<CellResult>> {
        let Captured { stdout, outputs, full_output_path, .. } = self.take(background, self.background_chars);
        let result = CellResult { background_cut: cut_of(outputs), full_output_path, ..CellResult::never_ran(0) };
        (!stdout.is_empty())
            .then(|| Box::new(CellResult { status: CellStatus::Ok, background_output: stdout, ..result }))
    }

    /// `death` is given if the kernel ended during the cell. The result takes what `background` holds.
    pub fn finish(
        &mut self,
        sent: &SentCell,
        mut request: ActiveRequest,
        death: Option<&Death>,
        background: &mut Capture,
    ) -> Box<CellResult> {
        let (stop, answer) = (request.stop.reason(), request.answer.take());
        let (is_answered, done) = (answer.is_some(), answer.unwrap_or_default().done);
        let freed = done.freed.as_deref().unwrap_or_default();
        let notices = [
            sent.limits
                .deadline_ms()
                .filter(|_| stop == Some(StopReason::Deadline))
                .map(|after_ms| Notice::TimedOut { after_ms }),
            request.capture.dropped_displays().map(Notice::DisplaysDropped),
            (!freed.is_empty()).then_some(Notice::Freed(freed)),
            death.filter(|death| death.end == End::Escalated).map(Notice::Killed),
        ];
        let mut all_notices = std::mem::take(&mut self.notices);
        all_notices.extend(done.edits.iter().map(|edit| self.write(&mut request, &Notice::Edited(edit))));
        all_notices.extend(notices.iter().flatten().map(|notice| self.write(&mut request, notice)));
        let (notice_kinds, notices) = all_notices.into_iter().unzip();

        let chars = sent.limits.output_chars();
        let own = request.capture.finish(chars);
        let background = self.take(background, chars);
        let changes = done.changes.filter(|_| sent.reports_changes).map(|changes| changes.after_deleting(freed));
        let death = death.filter(|_| !is_answered);
        let raised = done.ename.map(|ename| CellError { ename, evalue: own.evalue, traceback: own.traceback });
        let error = raised.or_else(|| death.map(Death::error));
        let mut cell = Box::new(CellResult {
            status: match (stop, &error) {
                (Some(StopReason::Memory | StopReason::Processes(_)), _) | (None, Some(_)) => CellStatus::Error,
                (Some(_), _) => CellStatus::Aborted,
                (None, None) => CellStatus::Ok,
            },
            stdout: own.stdout,
            stderr: own.stderr,
            duration_ms: request.started.elapsed().as_secs_f64() * 1000.0,
            usage: done.usage,
            execution_count: sent.number,
            outputs: own.outputs,
            result: own.result,
            result_parts: own.result_parts,
            result_cut: own.result_cut,
            traceback_cut: own.traceback_cut,
            background_cut: cut_of(background.outputs),
            error,
            system_exit: done.system_exit,
            background_output: background.stdout,
            full_output_path: own.full_output_path.or(background.full_output_path),
            timed_out: stop == Some(StopReason::Deadline),
            still_running: !is_answered && death.is_none(),
            rolled_back: false,
            exact: None,
            inexact_reason: None,
            kernel_exit: death.map(|death| death.exit.clone()),
            restart: self.resume.take().or(self.predecessor.take().map(|death| death.restart(self.restored.as_ref()))),
            notices,
            notice_kinds,
            imported: changes.as_ref().map(|changes| changes.imported.clone()).unwrap_or_default(),
            changes,
            files: None,
            files_unknown: None,
            rolled_back_files: None,
        });
        let passed_limit = stop == Some(StopReason::Memory) || (stop.is_none() && done.freed.is_some());
        if let Some(limit) = self.memory_limit.filter(|_| passed_limit && death.is_none()) {
            blame_limit(&mut cell, "MemoryError", &format!("memory limit of {}", size(limit)));
        }
        if let (Some(StopReason::Processes(limit)), None) = (stop, death) {
            let limit = format!("limit of {limit} child processes, so those of this cell were killed");
            blame_limit(&mut cell, "ChildProcessError", &limit);
        }
        self.notebook.lock().add(&String::from_utf8_lossy(&sent.code), &cell);
        let missing = cell.error.as_ref().filter(|error| error.ename == "ModuleNotFoundError");
        if let Some(advice) = missing.and_then(|error| self.host.installer.advise(&error.evalue, &self.cwd)) {
            add_notice(&mut cell, &Notice::MissingModule(advice));
        }
        cell
    }
}

fn cut_of(background: Vec<Output>) -> Option<Cut> {
    background.into_iter().find_map(|output| match output {
        Output::Stream { cut, .. } => cut,
        _ => None,
    })
}

/// Adds a line of ours to a finished result.
pub fn add_notice(cell: &mut CellResult, notice: &Notice<'_>) {
    let line = notice.to_string();
    let text = notice_line(&line, !cell.stderr.is_empty() && !cell.stderr.ends_with('\n'));
    cell.notices.push(line);
    cell.notice_kinds.push(notice.kind());
    cell.stderr.push_str(&text);
    cell.outputs.push(Output::Stream { name: Stream::Stderr, text, cut: None });
}

/// Makes the error that of a cell which passed a limit, at the place where it was interrupted.
fn blame_limit(cell: &mut CellResult, ename: &str, limit: &str) {
    let evalue = format!("The cell was stopped: the kernel passed its {limit}");
    let interrupted = cell.error.take().filter(|error| error.ename == "KeyboardInterrupt");
    let frames = interrupted.as_ref().and_then(|error| error.traceback.strip_suffix(&error.ename)).unwrap_or_default();
    let traceback = format!("{frames}{ename}: {evalue}");
    (cell.system_exit, cell.traceback_cut) = (None, None);
    (cell.status, cell.error) = (CellStatus::Error, Some(CellError { ename: ename.into(), evalue, traceback }));
}
