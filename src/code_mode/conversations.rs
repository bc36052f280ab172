//! The values that scripts store. A conversation's log holds what each of its runs wrote.

use std::cell::RefCell;
use std::collections::HashMap;

use super::journal::{self, Commit, Journal, conversation_log, run_log};
use super::record::{Record, Values};
use crate::error::{Code, Error};

const MAX_REMEMBERED: usize = 64;

/// Remembers how far it has read each log, so that a long conversation is not read again for each run.
#[derive(Default)]
pub struct Conversations(RefCell<HashMap<String, Conversation>>);

#[derive(Clone, Default)]
struct Conversation {
    records: usize,
    forked_from: Option<String>,
    values: Values,
}

impl Conversations {
    async fn read(&self, journal: &Journal, id: &str) -> Result<Conversation, Error> {
        let (log, mut known) = (conversation_log(id), self.0.borrow().get(id).cloned().unwrap_or_default());
        for record in journal::parse(&log, &journal.read(&log, known.records).await?)? {
            known.records += 1;
            let Record::Stored { values, forked_from, .. } = record else { continue };
            known.forked_from = known.forked_from.or(forked_from);
            for (key, value) in values {
                match value {
                    Some(json) => known.values.insert(key, json),
                    None => known.values.remove(&key),
                };
            }
        }
        let mut remembered = self.0.borrow_mut();
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(id.into(), known.clone());
        Ok(known)
    }

    /// The stored values, as the conversation's last finished run left them.
    pub async fn values(&self, journal: &Journal, id: &str) -> Result<Values, Error> {
        Ok(self.read(journal, id).await?.values)
    }

    /// Creates the conversation `to` with the values that `from` has now, or had at the start of the run `before`.
    pub async fn fork(&self, journal: &Journal, from: &str, to: &str, before: Option<&str>) -> Result<(), Error> {
        let refuse = |code, cause: &str| {
            Error::failed(code, format!("Cannot fork the conversation `{from}` as `{to}`: {cause}"))
        };
        if from == to {
            return Err(refuse(Code::ConversationExists, "it needs an id of its own"));
        }
        let values = match before {
            None => self.values(journal, from).await?,
            Some(run_id) => (self.values_before(journal, from, run_id).await?)
                .ok_or_else(|| refuse(Code::NoSuchRun, &format!("the journal has no run `{run_id}` of it")))?,
        };
        let fence = journal.claim(conversation_log(to)).await?;
        if self.read(journal, to).await?.records > 0 {
            return Err(refuse(Code::ConversationExists, "that one exists already"));
        }
        let values = values.into_iter().map(|(key, json)| (key, Some(json))).collect();
        let record = Record::Stored { run_id: None, forked_from: Some(from.into()), values };
        journal.append(Commit::of(&fence, vec![record], false)).await
    }

    /// The values that the run began with, if it belongs to the conversation `id` or to one that `id` was forked from.
    async fn values_before(&self, journal: &Journal, id: &str, run_id: &str) -> Result<Option<Values>, Error> {
        let (log, mut lineage) = (run_log(run_id), vec![id.to_owned()]);
        let mut records = journal.read(&log, 0).await?;
        records.truncate(1);
        let Some(Record::Start(start)) = journal::parse(&log, &records)?.pop() else { return Ok(None) };
        while !lineage.contains(&start.conversation_id) {
            match self.read(journal, &lineage[lineage.len() - 1]).await?.forked_from {
                Some(parent) if !lineage.contains(&parent) => lineage.push(parent),
                _ => return Ok(None),
            }
        }
        Ok(Some(start.store))
    }
}
