//! Reads a run from the journal, and decides whether it can be resumed.

use std::path::PathBuf;

use serde::Deserialize;

use crate::code_mode::journal::{self, Journal};
use crate::code_mode::machine::History;
use crate::code_mode::record::{Failure, Record, RunResult, Start, VERSION, now};
use crate::error::Error;

const MAX_ATTEMPTS: u32 = 5;

/// The records of a run that has no outcome yet.
pub struct RecordedRun {
    pub start: Box<Start>,
    pub attempts: u32,
    pub folder: Option<PathBuf>,
    pub history: History,
}

/// What a run's log holds.
pub enum Lookup {
    Nothing,
    Unfinished(Box<RecordedRun>),
    Finished(RunResult),
}

/// The fields that a record has in every version of the format.
#[derive(Deserialize)]
struct RecordHeader {
    r#type: String,
    version: Option<u32>,
}

/// The failure of an interrupted run that can go no further.
pub fn cannot_resume(cause: &str) -> Failure {
    Failure::new("ResumeError", format!("The script was interrupted, and cannot resume: {cause}"))
}

impl RecordedRun {
    /// A run that has only its start record.
    pub fn new(start: Box<Start>) -> Self {
        Self { start, attempts: 0, folder: None, history: History::default() }
    }

    /// Why there can be no further attempt, if so.
    pub fn refusal_to_resume(&self) -> Option<Failure> {
        if self.start.version != VERSION {
            Some(cannot_resume(&format!("it began with engine version {}, and this is {VERSION}", self.start.version)))
        } else if self.start.deadline.is_some_and(|deadline| deadline <= now()) {
            Some(Failure::new(
                "TimeoutError",
                "The script was interrupted, and its deadline passed before it was resumed",
            ))
        } else {
            (self.attempts >= MAX_ATTEMPTS).then(|| cannot_resume(&format!("it has had its {MAX_ATTEMPTS} attempts")))
        }
    }

    fn read(log: &str, texts: &[String]) -> Result<Self, Error> {
        let damaged = |cause: String| journal::failed("read")(format!("`{log}` is damaged ({cause})"));
        let mut records = journal::parse(log, texts)?.into_iter();
        let Some(Record::Start(start)) = records.next() else { return Err(damaged("it has no start".into())) };
        let (mut attempts, mut folder) = (0, None);
        let history = History::read(records.inspect(|record| match record {
            Record::Attempt { .. } => attempts += 1,
            Record::Folder { path } => folder = Some(path.clone()),
            _ => {}
        }));
        Ok(Self { start, attempts, folder, history: history.map_err(damaged)? })
    }
}

/// Looks up a run. It only reads, so it needs no claim on the log.
pub async fn find(journal: &Journal, log: &str) -> Result<Lookup, Error> {
    let texts = journal.read(log, 0).await?;
    let (Some(first), Some(last)) = (texts.first(), texts.last()) else { return Ok(Lookup::Nothing) };
    if let Ok(Record::Outcome { result }) = serde_json::from_str(last) {
        return Ok(Lookup::Finished(result));
    }
    let recorded = RecordedRun::read(log, &texts).or_else(|damage| {
        // An unfinished run of another version may not parse; return it bare, so that it fails with a message about its
        // version. If it has an outcome, report the damage instead, since that failure would replace the outcome.
        let marks = |json| serde_json::from_str::<RecordHeader>(json).ok();
        let has_outcome = marks(last).is_some_and(|marks| marks.r#type == "outcome");
        let version = marks(first).and_then(|marks| marks.version).filter(|&found| found != VERSION && !has_outcome);
        version
            .map(|version| RecordedRun::new(Box::new(Start { version, at: now(), ..Start::default() })))
            .ok_or(damage)
    });
    recorded.map(|recorded| Lookup::Unfinished(Box::new(recorded)))
}
