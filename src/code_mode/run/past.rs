//! What the journal has of a run, and whether it can go on.

use std::path::PathBuf;

use serde::Deserialize;

use crate::code_mode::journal::{self, Journal};
use crate::code_mode::machine::History;
use crate::code_mode::record::{Failure, Record, RunResult, Start, VERSION, now};

const MAX_ATTEMPTS: u32 = 5;

/// Of a run that has no outcome.
pub struct Past {
    pub start: Box<Start>,
    pub attempts: u32,
    pub folder: Option<PathBuf>,
    pub history: History,
}

/// What a run's log holds.
pub enum Found {
    Nothing,
    Unfinished(Box<Past>),
    Finished(RunResult),
}

/// What a record has in every version.
#[derive(Deserialize)]
struct Marks {
    r#type: String,
    version: Option<u32>,
}

/// The failure of an interrupted run that can go no further.
pub fn cannot_resume(cause: &str) -> Failure {
    Failure::new("ResumeError", format!("The script was interrupted, and cannot resume: {cause}"))
}

impl Past {
    /// Of a run that has only its first record.
    pub fn at(start: Box<Start>) -> Self {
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

    fn read(log: &str, texts: &[String]) -> Result<Self, String> {
        let damaged = |cause: String| format!("Cannot read the journal: `{log}` is damaged ({cause})");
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

/// Only reads, so it needs no claim.
pub async fn find(journal: &Journal, log: &str) -> Result<Found, String> {
    let texts = journal.read(log, 0).await?;
    let (Some(first), Some(last)) = (texts.first(), texts.last()) else { return Ok(Found::Nothing) };
    if let Ok(Record::Outcome { result }) = serde_json::from_str(last) {
        return Ok(Found::Finished(result));
    }
    let past = Past::read(log, &texts).or_else(|damage| {
        // Records of another version need not make sense to us. Its outcome, though, is not ours to replace.
        let marks = |json| serde_json::from_str::<Marks>(json).ok();
        let has_outcome = marks(last).is_some_and(|marks| marks.r#type == "outcome");
        let version = marks(first).and_then(|marks| marks.version).filter(|&found| found != VERSION && !has_outcome);
        version.map(|version| Past::at(Box::new(Start { version, at: now(), ..Start::default() }))).ok_or(damage)
    });
    past.map(|past| Found::Unfinished(Box::new(past)))
}
