//! The journal: named, append-only logs of records, in SQLite or in a store that the host implements.

mod sqlite;

use std::path::Path;
use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sqlite::Database;

use super::host::Host;
use super::record::Record;
use crate::error::{Code, Error, Problem};

const RUN: &str = "run:";

/// The name of a run's log.
pub fn run_log(run_id: &str) -> String {
    format!("{RUN}{run_id}")
}

/// The name of the log that holds a conversation's stored values.
pub fn conversation_log(conversation_id: &str) -> String {
    format!("conversation:{conversation_id}")
}

/// A fencing token: the right to append to a log, until another claim gives out a higher epoch.
#[derive(Serialize)]
pub struct Fence {
    pub log: String,
    pub epoch: i64,
}

/// Records that are stored atomically.
#[derive(Serialize)]
pub struct Commit<'a> {
    pub fence: &'a Fence,
    pub entries: Vec<Entry<'a>>,
    /// Whether it must outlast a loss of power.
    pub sync: bool,
}

/// A record, and the log that it goes to.
#[derive(Serialize)]
pub struct Entry<'a> {
    pub log: &'a str,
    pub record: Record,
}

/// A log, and the type of its last record.
#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tail {
    log: String,
    last_type: String,
}

/// Where the logs are kept.
pub enum Journal {
    Sqlite(Database),
    HostStore(Rc<Host>),
}

impl<'a> Commit<'a> {
    /// A commit of `records` to the fence's own log.
    pub fn of(fence: &'a Fence, records: Vec<Record>, sync: bool) -> Self {
        Self { fence, entries: records.into_iter().map(|record| Entry { log: &fence.log, record }).collect(), sync }
    }
}

async fn ask<T: DeserializeOwned>(host: &Host, method: &str, args: Value) -> Result<T, String> {
    let json = host.ask_store(method, args).await?;
    serde_json::from_str(&json).map_err(|error| format!("its `{method}` gave something unexpected ({error})"))
}

/// Makes the error for a journal on which `action`, such as "read", has failed.
pub fn failed(action: &str) -> impl Fn(String) -> Error {
    move |cause| Error::failed(Code::JournalFailed, format!("Cannot {action} the journal: {cause}"))
}

impl Journal {
    /// Opens a SQLite journal, in memory if there is no `path`.
    pub fn open(path: Option<&Path>) -> Result<Self, Error> {
        Database::open(path).map(Self::Sqlite).map_err(|cause| {
            let place = path.unwrap_or(Path::new(":memory:")).display();
            let text = format!("Cannot open the journal `{place}`: {cause}");
            Error::Failed(Problem::new(Code::JournalFailed, text, &["set {journal} to a file of its own"]))
        })
    }

    /// Takes the right to append to `log`. Appends by its previous holder fail from now on.
    pub async fn claim(&self, log: String) -> Result<Fence, Error> {
        let epoch = match self {
            Self::Sqlite(database) => database.claim(&log).map_err(|error| error.to_string()),
            Self::HostStore(host) => ask(host, "claim", json!([log])).await,
        };
        Ok(Fence { log, epoch: epoch.map_err(failed("write"))? })
    }

    /// The records after the first `from`. They stay JSON text, so that the caller can check the version of a record
    /// that it cannot parse.
    pub async fn read(&self, log: &str, from: usize) -> Result<Vec<String>, Error> {
        let records = match self {
            Self::Sqlite(database) => database.read(log, from).map_err(|error| error.to_string()),
            Self::HostStore(host) => (ask::<Vec<Box<RawValue>>>(host, "read", json!([log, from])).await)
                .map(|records| records.into_iter().map(|record| record.get().into()).collect()),
        };
        records.map_err(failed("read"))
    }

    /// Fails if the commit's fence is no longer the latest.
    pub async fn append(&self, commit: Commit<'_>) -> Result<(), Error> {
        let was_current = match self {
            Self::Sqlite(database) => database.append(&commit).map_err(|error| error.to_string()),
            Self::HostStore(host) => ask(host, "append", json!([commit])).await,
        };
        let stale = || format!("Another host has taken over `{}`, or it was forgotten", commit.fence.log);
        was_current.map_err(failed("write"))?.then_some(()).ok_or_else(|| Error::failed(Code::RunTakenOver, stale()))
    }

    /// Deletes the log's records.
    pub async fn remove(&self, log: &str) -> Result<(), Error> {
        let removed = match self {
            Self::Sqlite(database) => database.remove(log).map_err(|error| error.to_string()),
            Self::HostStore(host) => host.ask_store("remove", json!([log])).await.map(drop),
        };
        removed.map_err(failed("write"))
    }

    /// The runs that have an outcome, or those that have none, oldest first.
    pub async fn runs(&self, are_finished: bool) -> Result<Vec<String>, Error> {
        let tails: Result<Vec<Tail>, _> = match self {
            Self::Sqlite(database) => database.list().map_err(|error| error.to_string()),
            Self::HostStore(host) => ask(host, "list", json!([])).await,
        };
        let tails = tails.map_err(failed("read"))?.into_iter();
        let wanted = tails.filter(|tail| (tail.last_type == "outcome") == are_finished);
        Ok(wanted.filter_map(|tail| tail.log.strip_prefix(RUN).map(Into::into)).collect())
    }
}

/// `log` is only for the error's message.
pub fn parse(log: &str, records: &[String]) -> Result<Vec<Record>, Error> {
    let parse = |(number, json): (usize, &String)| {
        serde_json::from_str(json).map_err(|error| format!("record {number} of `{log}` is damaged ({error})"))
    };
    (1..).zip(records).map(parse).collect::<Result<_, _>>().map_err(failed("read"))
}
