//! A run from its request to its stored outcome.

mod attempt;
mod recorded;

use attempt::Attempt;
use recorded::{Lookup, RecordedRun, cannot_resume, find};
use serde::Deserialize;
use tokio::sync::mpsc::UnboundedReceiver;

use super::catalogue::Catalogue;
use super::engine::Shared;
use super::host::RequestId;
use super::journal::{Commit, Entry, Fence, Journal, conversation_log, run_log};
use super::machine::{Machine, Verdict};
use super::output::{DEFAULT_TOKENS, Output};
use super::record::{CallResult, Failure, Language, Millis, Record, RunResult, Start, VERSION, now};
use super::source::options_of;
use crate::error::{Code, Error};
use crate::log::OrWarn;
use crate::runtime::blocking;

const FOLDER_PREFIX: &str = "ipython-provisioner-script-";

/// A request to run a script, or to resume one.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct RunRequest {
    run_id: String,
    /// The caller gave no id and so cannot ask for the run again. It is removed from the journal once it has ended.
    is_anonymous: bool,
    /// Whether the caller's signal had fired before the call.
    is_aborted: bool,
    /// `None` to resume a run that the journal has.
    source: Option<String>,
    language: Language,
    conversation_id: String,
    catalogue: Catalogue,
}

/// What the host tells a run.
pub enum RunMessage {
    Finished(CallResult),
    Aborted,
}

/// Runs or resumes a script. A script's own failure is a result; after an error, the run is unchanged or can be
/// resumed.
///
/// `used` is set to the language of the guest that the run takes, so that the caller can replace that spare.
pub async fn run(
    shared: &Shared,
    journal: &Journal,
    request: RequestId,
    spec: RunRequest,
    mut inbox: UnboundedReceiver<RunMessage>,
    used: &mut Option<Language>,
) -> Result<RunResult, Error> {
    let log = run_log(&spec.run_id);
    // Read before claiming: a claim takes the run away from any other host that is executing it.
    match find(journal, &log).await? {
        Lookup::Finished(result) => return Ok(result),
        Lookup::Nothing if spec.source.is_none() => {
            let text = format!("Cannot resume `{}`: the journal has no such run", spec.run_id);
            return Err(Error::failed(Code::NoSuchRun, text));
        }
        _ => {}
    }
    let fence = journal.claim(log).await?;
    let now_unsafe: Vec<_> =
        spec.catalogue.tools.iter().filter(|tool| !tool.safe).map(|tool| tool.name.clone()).collect();
    let (mut recorded, is_new, mut refusal) = match find(journal, &fence.log).await? {
        Lookup::Finished(result) => return Ok(result),
        Lookup::Unfinished(recorded) => {
            let refusal = recorded.refusal_to_resume();
            (*recorded, false, refusal)
        }
        Lookup::Nothing => {
            let (start, refusal) = begin(shared, journal, &spec).await?;
            (RecordedRun::new(start), true, refusal)
        }
    };

    refusal = refusal.or(spec.is_aborted.then(attempt::aborted));
    let mut guest = None;
    if refusal.is_none() {
        tokio::select! {
            biased;
            Some(RunMessage::Aborted) = inbox.recv() => refusal = Some(attempt::aborted()),
            ready = shared.spares.take(recorded.start.language, &shared.options) => guest = Some(ready?),
        }
        *used = Some(recorded.start.language);
    }
    // The records that go with the next commit.
    let mut uncommitted = Vec::new();
    if is_new {
        recorded.start.fingerprint = guest.as_ref().map(|guest| guest.fingerprint().into()).unwrap_or_default();
        uncommitted.push(Record::Start(recorded.start.clone()));
    }
    if let Some(other) = guest.take_if(|guest| guest.fingerprint() != recorded.start.fingerprint) {
        let (before, after) = (&recorded.start.fingerprint, other.fingerprint());
        refusal = Some(cannot_resume(&format!("it began on {before}, and this is {after}")));
    }

    let (mut machine, mut output) =
        (Machine::new(&recorded.start, recorded.history, now(), now_unsafe), Output::default());
    let verdict = match (guest, refusal) {
        (Some(guest), _) => {
            uncommitted.push(Record::Attempt { number: recorded.attempts + 1, at: now() });
            journal.append(Commit::of(&fence, std::mem::take(&mut uncommitted), false)).await?;
            tracing::debug!(request, attempt = recorded.attempts + 1, language = ?recorded.start.language, "running a script");
            Attempt::new(shared, request, &recorded.start, guest, &mut machine, &mut output)
                .run(journal, &fence, inbox)
                .await?
        }
        (None, refusal) => Err(refusal.unwrap_or_default()),
    };

    tracing::debug!(request, failed = verdict.is_err(), "a script has ended");
    let draft = output.draft(verdict.as_ref().err(), machine.listed_calls(), recorded.start.max_output_tokens);
    let elapsed = now().saturating_sub(recorded.start.at);
    let result = if draft.has_files() {
        let fresh = || shared.options.output_dir.join(format!("{FOLDER_PREFIX}{}", uuid::Uuid::new_v4().simple()));
        let folder = recorded.folder.clone().unwrap_or_else(fresh);
        // Record the folder before creating it, so that `forget` finds it even if the host is killed in between.
        if recorded.folder.is_none() {
            uncommitted.push(Record::Folder { path: folder.clone() });
            journal.append(Commit::of(&fence, std::mem::take(&mut uncommitted), false)).await?;
        }
        blocking(move || draft.finish(&folder, elapsed)).await
    } else {
        draft.finish("".as_ref(), elapsed)
    };
    uncommitted.push(Record::Outcome { result: result.clone() });
    conclude(journal, &fence, uncommitted, &spec.run_id, &recorded.start, verdict).await?;
    if spec.is_anonymous {
        // A failure here only wastes space, so it must not cost the caller the result.
        journal.remove(&fence.log).await.or_warn("remove an anonymous run from the journal");
    }
    Ok(result)
}

/// Commits the outcome and the values that the script stored, atomically.
async fn conclude(
    journal: &Journal,
    fence: &Fence,
    records: Vec<Record>,
    run_id: &str,
    start: &Start,
    verdict: Verdict,
) -> Result<(), Error> {
    let log = conversation_log(&start.conversation_id);
    let mut commit = Commit::of(fence, records, false);
    if let Some(values) = verdict.ok().filter(|values| !values.is_empty()) {
        let record = Record::Stored { run_id: Some(run_id.into()), forked_from: None, values };
        commit.entries.push(Entry { log: &log, record });
    }
    journal.append(commit).await
}

async fn begin(shared: &Shared, journal: &Journal, spec: &RunRequest) -> Result<(Box<Start>, Option<Failure>), Error> {
    spec.catalogue.check(spec.language)?;
    let forgotten = || Error::failed(Code::NoSuchRun, "The run was forgotten while it was being resumed");
    let source = spec.source.as_deref().ok_or_else(forgotten)?.trim_start_matches('\u{feff}');
    let (options, at) = (options_of(source, spec.language), now());
    let (timeout_ms, tokens) =
        options.as_ref().map(|given| (given.timeout_ms, given.max_output_tokens)).unwrap_or_default();
    let start = Start {
        version: VERSION,
        fingerprint: String::new(),
        language: spec.language,
        source: source.into(),
        conversation_id: spec.conversation_id.clone(),
        at,
        // As many bits as JavaScript's numbers keep.
        seed: uuid::Uuid::new_v4().as_u64_pair().1 & ((1 << 53) - 1),
        deadline: timeout_ms.map(|ms| at + u64::from(ms.get())),
        max_output_tokens: tokens.map_or(DEFAULT_TOKENS, |tokens| tokens as usize),
        catalogue: spec.catalogue.clone(),
        store: shared.conversations.values(journal, &spec.conversation_id).await?,
    };
    Ok((Box::new(start), options.err()))
}

/// Removes a run's records, however damaged, and its files.
pub async fn forget(journal: &Journal, run_id: &str) -> Result<(), Error> {
    let log = run_log(run_id);
    let records = journal.read(&log, 0).await?;
    journal.remove(&log).await?;
    for json in records {
        if let Ok(Record::Folder { path }) = serde_json::from_str(&json)
            && path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(FOLDER_PREFIX.as_bytes()))
        {
            blocking(move || std::fs::remove_dir_all(path)).await.or_warn("remove the files of a run");
        }
    }
    Ok(())
}

/// Forgets the finished runs in which nothing has happened since `before`.
pub async fn expire(journal: &Journal, before: Millis) -> Result<(), Error> {
    let time_of = |json: &String| match serde_json::from_str(json).ok()? {
        Record::Start(start) => Some(start.at),
        Record::Attempt { at, .. } => Some(at),
        Record::Result(result) => Some(result.at),
        _ => None,
    };
    for run_id in journal.runs(true).await? {
        let times: Vec<_> = journal.read(&run_log(&run_id), 0).await?.iter().filter_map(time_of).collect();
        // The rest began later still.
        if times.first().is_some_and(|&began| began >= before) {
            break;
        }
        if times.iter().max().is_some_and(|&last| last < before) {
            forget(journal, &run_id).await?;
        }
        // A SQLite journal never waits, and would keep the running scripts from their turn.
        tokio::task::yield_now().await;
    }
    Ok(())
}
