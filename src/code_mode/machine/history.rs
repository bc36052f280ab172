//! What earlier attempts at a run recorded, and the checks that a replay matches it.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use crate::code_mode::record::{Call, CallId, CallResult, Failure, Kind, Record};
use crate::output::shortened;

const MAX_ARGUMENT_CHARS: usize = 500;
const MAX_ERROR_CHARS: usize = 2000;
/// A result lists its calls in one string. So that it fits one, errors are cut shorter once they hold this much.
const LONG_ERRORS_BYTES: usize = 16 << 20;
const MIN_ERROR_CHARS: usize = 64;
/// A journal in memory holds every result of a run, and so does the host while it replays one.
const MAX_RESULTS_BYTES: usize = 256 << 20;
pub(super) const TOO_MANY_RESULTS: &str = "The results of the script's calls are past the limit of 256 MiB together";

/// The calls, results and counts of one run.
#[derive(Default)]
pub struct History {
    /// In the order of their ids, which start at 1.
    pub(super) calls: Vec<Call>,
    /// In the order of delivery.
    pub(super) results: Vec<CallResult>,
    /// The duration and the error of each call that has finished, in this attempt too.
    pub(super) finished: HashMap<CallId, (Option<f64>, Option<String>)>,
    error_bytes: usize,
    result_bytes: usize,
    /// How many calls the script had made each time it went idle, by the number of results that it had been sent.
    counts: BTreeMap<usize, usize>,
    unfinished: Vec<CallId>,
}

fn diverged(how: &str) -> Failure {
    Failure::new("DivergenceError", format!("The script took a different path when resumed after a restart: {how}"))
}

impl History {
    /// Fails on records that no attempt can have written.
    pub fn read(records: impl IntoIterator<Item = Record>) -> Result<Self, String> {
        let mut history = Self::default();
        for record in records {
            match record {
                Record::Call(call) if call.id == history.calls.len() + 1 => history.calls.push(call),
                Record::Call(call) => return Err(format!("call {} is out of order", call.id)),
                Record::Count { after, calls } => _ = history.counts.insert(after, calls),
                Record::Result(result) if result.id == 0 || history.finished.contains_key(&result.id) => {
                    return Err(format!("call {} has a result too many", result.id));
                }
                Record::Result(result) => {
                    history.result_bytes += bytes_of(&result);
                    history.note_finished(&result);
                    history.results.push(result);
                }
                _ => {}
            }
        }
        // A run recorded under a higher limit must still resume, so its old results do not count.
        if history.result_bytes > MAX_RESULTS_BYTES {
            history.result_bytes = 0;
        }
        history.unfinished = (1..=history.calls.len()).filter(|id| !history.finished.contains_key(id)).collect();
        Ok(history)
    }

    /// Counts a new result, and says whether the run has room for it.
    pub(super) fn reserve_room(&mut self, result: &CallResult) -> bool {
        self.result_bytes += bytes_of(result);
        self.result_bytes <= MAX_RESULTS_BYTES
    }

    pub(super) fn note_finished(&mut self, result: &CallResult) {
        let room = if self.error_bytes < LONG_ERRORS_BYTES { MAX_ERROR_CHARS } else { MIN_ERROR_CHARS };
        let error = result.error.as_ref().map(|error| error.chars().take(room).collect());
        self.error_bytes += error.as_ref().map_or(0, String::len);
        self.finished.insert(result.id, (result.duration_ms, error));
    }

    pub(super) fn has_count(&self, after: usize) -> bool {
        self.counts.contains_key(&after)
    }

    /// Takes the ids of the recorded calls that have no result.
    pub(super) fn take_unfinished(&mut self) -> Vec<CallId> {
        std::mem::take(&mut self.unfinished)
    }

    /// Checks the number of calls of a replay that has gone idle after `after` results.
    pub(super) fn check_count(&self, after: usize, made: usize) -> Result<(), Failure> {
        let Some(before) = self.counts.get(&after).filter(|&&before| before != made) else { return Ok(()) };
        let when = if after == 0 { "its first run".into() } else { format!("after result {after} it had") };
        Err(diverged(&format!("{when} made {made} calls, where it had made {before}")))
    }

    /// Takes the recorded result at index `after`, if the replay has made its call again.
    ///
    /// Other calls that differ are reported later. A later check may give a better message, and nothing is launched
    /// meanwhile.
    pub(super) fn take_result(&mut self, after: usize, made: &[Call]) -> Option<CallResult> {
        let result = self.results.get_mut(after)?;
        let call = made.get(result.id - 1)?;
        self.calls.get(result.id - 1).is_none_or(|recorded| is_same(call, recorded)).then(|| std::mem::take(result))
    }

    /// Checks a replay that is idle, and for which no recorded result is ready. It must have matched the whole record.
    pub(super) fn check_stalled(&self, after: usize, made: &[Call]) -> Result<(), Failure> {
        let awaited = self.results.get(after).map(|result| result.id);
        if awaited.unwrap_or(self.calls.len()) > made.len() {
            let missing = awaited.unwrap_or(made.len() + 1);
            return Err(diverged(&format!("it waits without making call {missing}, which it made before")));
        }
        self.check_calls(made)
    }

    /// Checks a replay that has ended. Further recorded results do not prove that the script went on before: they may
    /// have shared a commit with the result that ended it.
    pub(super) fn check_end(&self, after: usize, made: &[Call]) -> Result<(), Failure> {
        let is_for_unmade_call = |result: &CallResult| result.id > made.len();
        let went_on = self.counts.range(after..).next().is_some()
            || self.calls.len() > made.len()
            || self.results.iter().any(is_for_unmade_call)
            || (after == 0 && !self.calls.is_empty());
        if went_on {
            return Err(diverged(&format!("it ended after result {after}, where it went on before")));
        }
        self.check_calls(made)
    }

    fn check_calls(&self, made: &[Call]) -> Result<(), Failure> {
        let wrong: Vec<_> = (made.iter().zip(&self.calls).filter(|(now, before)| !is_same(now, before)))
            .map(|(now, before)| {
                format!("call {} is {}, but was {}", now.id, describe_call(now), describe_call(before))
            })
            .collect();
        if wrong.is_empty() { Ok(()) } else { Err(diverged(&wrong.join("; "))) }
    }
}

fn bytes_of(result: &CallResult) -> usize {
    result.value.iter().chain(&result.error).map(String::len).sum()
}

fn is_same(call: &Call, other: &Call) -> bool {
    let parsed = |call: &Call| serde_json::from_str::<Value>(call.args.as_deref()?).ok();
    (call.kind, &call.name) == (other.kind, &other.name)
        && (call.args == other.args || parsed(call).is_some_and(|args| Some(args) == parsed(other)))
}

fn describe_call(call: &Call) -> String {
    let args = shortened(call.args.as_deref().unwrap_or_default(), MAX_ARGUMENT_CHARS);
    match call.kind {
        Kind::Tool => format!("tools.{}({args})", call.name),
        Kind::Step => format!("step({})", call.name),
        Kind::Global | Kind::Timer => format!("{}({args})", call.name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_of_failing_calls_keeps_only_the_start_of_its_later_errors() {
        let failed = |id| Record::Result(CallResult { id, error: Some("😀".repeat(2001)), ..CallResult::default() });
        let history = History::read((1..=2200).map(failed)).unwrap();
        let kept = |id| history.finished[&id].1.as_ref().unwrap().chars().count();
        assert_eq!([1, 2000, 2200].map(kept), [2000, 2000, 64]);
    }

    #[test]
    fn recorded_results_count_toward_the_limit_unless_they_are_past_it() {
        let result = |id, bytes| CallResult { id, value: Some("\0".repeat(bytes)), ..CallResult::default() };
        let fits = |recorded, more| {
            History::read([Record::Result(result(1, recorded))]).unwrap().reserve_room(&result(2, more))
        };
        assert!(fits(MAX_RESULTS_BYTES - 1, 1));
        assert!(!fits(MAX_RESULTS_BYTES - 1, 2));
        assert!(fits(MAX_RESULTS_BYTES + 1, 2));
    }
}
