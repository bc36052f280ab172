//! A run from its request to its stored outcome.

mod attempt;
mod past;

use attempt::Attempt;
use past::{Found, Past, cannot_resume, find};
use serde::Deserialize;
use tokio::sync::mpsc::UnboundedReceiver;

use super::catalogue::Catalogue;
use super::engine::Shared;
use super::host::RequestId;
use super::journal::{Commit, Entry, Fence, Journal, conversation_log, run_log};
use super::machine::{Machine, Verdict};
use super::output::{Output, USUAL_TOKENS};
use super::record::{Failure, Language, Record, RunResult, Settled, Start, VERSION, now};
use super::source::options_of;
use crate::runtime::blocking;

const FOLDER_PREFIX: &str = "ipython-provisioner-script-";

/// A request to run a script, or to resume one.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    run_id: String,
    /// Nobody can ask for it again, so it is not kept once it has ended.
    is_anonymous: bool,
    /// Whether the caller's signal had fired before the call.
    is_aborted: bool,
    /// Without it, the run must be known.
    source: Option<String>,
    language: Language,
    conversation_id: String,
    catalogue: Catalogue,
}

/// What the host tells a run.
pub enum News {
    Finished(Settled),
    Aborted,
}

/// Fails only if the run stays as it was, or can be resumed. A script's own failure is a result.
///
/// `used` is set to the language of the guest that it takes.
pub async fn run(
    shared: &Shared,
    journal: &Journal,
    request: RequestId,
    order: Order,
    mut news: UnboundedReceiver<News>,
    used: &mut Option<Language>,
) -> Result<RunResult, String> {
    let log = run_log(&order.run_id);
    // A claim would fence out whoever else is at it, so none is made only to read.
    match find(journal, &log).await? {
        Found::Finished(result) => return Ok(result),
        Found::Nothing if order.source.is_none() => {
            return Err(format!("Cannot resume `{}`: the journal has no such run", order.run_id));
        }
        _ => {}
    }
    let fence = journal.claim(log).await?;
    let now_unsafe: Vec<_> =
        order.catalogue.tools.iter().filter(|tool| !tool.safe).map(|tool| tool.name.clone()).collect();
    let (mut past, is_new, mut refusal) = match find(journal, &fence.log).await? {
        Found::Finished(result) => return Ok(result),
        Found::Unfinished(past) => {
            let refusal = past.refusal_to_resume();
            (*past, false, refusal)
        }
        Found::Nothing => {
            let (start, refusal) = begin(shared, journal, &order).await?;
            (Past::at(start), true, refusal)
        }
    };

    refusal = refusal.or(order.is_aborted.then(attempt::aborted));
    let mut guest = None;
    if refusal.is_none() {
        tokio::select! {
            biased;
            Some(News::Aborted) = news.recv() => refusal = Some(attempt::aborted()),
            ready = shared.spares.take(past.start.language, &shared.options) => guest = Some(ready?),
        }
        *used = Some(past.start.language);
    }
    // The records that go with the next commit.
    let mut uncommitted = Vec::new();
    if is_new {
        past.start.fingerprint = guest.as_ref().map(|guest| guest.fingerprint().into()).unwrap_or_default();
        uncommitted.push(Record::Start(past.start.clone()));
    }
    if let Some(other) = guest.take_if(|guest| guest.fingerprint() != past.start.fingerprint) {
        let (before, after) = (&past.start.fingerprint, other.fingerprint());
        refusal = Some(cannot_resume(&format!("it began on {before}, and this is {after}")));
    }

    let (mut machine, mut output) = (Machine::new(&past.start, past.history, now(), now_unsafe), Output::default());
    let verdict = match (guest, refusal) {
        (Some(guest), _) => {
            uncommitted.push(Record::Attempt { number: past.attempts + 1, at: now() });
            journal.append(Commit::of(&fence, std::mem::take(&mut uncommitted), false)).await?;
            Attempt::new(shared, request, &past.start, guest, &mut machine, &mut output)
                .run(journal, &fence, news)
                .await?
        }
        (None, refusal) => Err(refusal.unwrap_or_default()),
    };

    let draft = output.draft(verdict.as_ref().err(), machine.listed_calls(), past.start.max_output_tokens);
    let elapsed = now().saturating_sub(past.start.at);
    let result = if draft.has_files() {
        let fresh = || shared.options.output_dir.join(format!("{FOLDER_PREFIX}{}", uuid::Uuid::new_v4().simple()));
        let folder = past.folder.clone().unwrap_or_else(fresh);
        // Recorded before it is made, so that `forget` finds it whenever we are killed.
        if past.folder.is_none() {
            uncommitted.push(Record::Folder { path: folder.clone() });
            journal.append(Commit::of(&fence, std::mem::take(&mut uncommitted), false)).await?;
        }
        blocking(move || draft.finish(&folder, elapsed)).await
    } else {
        draft.finish("".as_ref(), elapsed)
    };
    uncommitted.push(Record::Outcome { result: result.clone() });
    conclude(journal, &fence, uncommitted, &order.run_id, &past.start, verdict).await?;
    if order.is_anonymous {
        // The result is in hand, and worth more than the space.
        let _ = journal.remove(&fence.log).await;
    }
    Ok(result)
}

/// Stores the outcome and the script's values together.
async fn conclude(
    journal: &Journal,
    fence: &Fence,
    records: Vec<Record>,
    run_id: &str,
    start: &Start,
    verdict: Verdict,
) -> Result<(), String> {
    let log = conversation_log(&start.conversation_id);
    let mut commit = Commit::of(fence, records, false);
    if let Some(values) = verdict.ok().filter(|values| !values.is_empty()) {
        let record = Record::Stored { run_id: Some(run_id.into()), forked_from: None, values };
        commit.entries.push(Entry { log: &log, record });
    }
    journal.append(commit).await
}

async fn begin(shared: &Shared, journal: &Journal, order: &Order) -> Result<(Box<Start>, Option<Failure>), String> {
    order.catalogue.check(order.language)?;
    let source = order.source.as_deref().ok_or("The run was forgotten while it was being resumed")?;
    let source = source.trim_start_matches('\u{feff}');
    let (options, at) = (options_of(source, order.language), now());
    let (timeout_ms, tokens) =
        options.as_ref().map(|given| (given.timeout_ms, given.max_output_tokens)).unwrap_or_default();
    let start = Start {
        version: VERSION,
        fingerprint: String::new(),
        language: order.language,
        source: source.into(),
        conversation_id: order.conversation_id.clone(),
        at,
        // As many bits as JavaScript's numbers keep.
        seed: uuid::Uuid::new_v4().as_u64_pair().1 & ((1 << 53) - 1),
        deadline: timeout_ms.map(|ms| at + u64::from(ms.get())),
        max_output_tokens: tokens.map_or(USUAL_TOKENS, |tokens| tokens as usize),
        catalogue: order.catalogue.clone(),
        store: shared.conversations.values(journal, &order.conversation_id).await?,
    };
    Ok((Box::new(start), options.err()))
}

/// Removes a run's records, however damaged, and its files.
pub async fn forget(journal: &Journal, run_id: &str) -> Result<(), String> {
    let log = run_log(run_id);
    let records = journal.read(&log, 0).await?;
    journal.remove(&log).await?;
    for json in records {
        if let Ok(Record::Folder { path }) = serde_json::from_str(&json)
            && path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(FOLDER_PREFIX.as_bytes()))
        {
            let _ = blocking(move || std::fs::remove_dir_all(path)).await;
        }
    }
    Ok(())
}
