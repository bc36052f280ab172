//! The default store. Several hosts may share its file.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, Result, Transaction, TransactionBehavior, params};

use super::{Commit, Tail};
use crate::code_mode::record::VERSION;
use crate::sys;

/// "ippj".
const APPLICATION_ID: i32 = 0x6970_706a;
const LOCK_WAIT: Duration = Duration::from_secs(10);
const TABLES: &str = "
    CREATE TABLE records (id INTEGER PRIMARY KEY, log TEXT NOT NULL, record TEXT NOT NULL);
    CREATE INDEX records_by_log ON records (log);
    CREATE TABLE epochs (epoch INTEGER PRIMARY KEY AUTOINCREMENT, log TEXT NOT NULL UNIQUE);";

/// One connection. Its methods block.
pub struct Database(Connection);

impl Database {
    /// With no path, it is in memory.
    pub fn open(path: Option<&Path>) -> Result<Self, String> {
        if let Some(path) = path.filter(|path| !path.exists()) {
            // It holds what tools were given and what they gave. If this fails, so does SQLite, and says why.
            let _ =
                sys::create_private_folder(path.parent().unwrap_or(path)).and_then(|()| sys::create_private_file(path));
        }
        let connection = path.map_or_else(Connection::open_in_memory, Connection::open);
        let database = Self(connection.map_err(|error| error.to_string())?);
        match database.prepare().map_err(|error| error.to_string())? {
            (APPLICATION_ID, VERSION) => Ok(database),
            (APPLICATION_ID, version) => Err(format!("its format is version {version}, from a later release")),
            _ => Err("it is a database of something else".into()),
        }
    }

    /// Gives the application and the version that it is of. Somebody else's database is left as it is.
    fn prepare(&self) -> Result<(i32, u32)> {
        self.0.busy_timeout(LOCK_WAIT)?;
        let transaction = self.begin()?;
        if self.0.query_one("SELECT count(*) = 0 FROM sqlite_schema", [], |row| row.get(0))? {
            self.0.execute_batch(TABLES)?;
            self.0.pragma_update(None, "application_id", APPLICATION_ID)?;
            self.0.pragma_update(None, "user_version", VERSION)?;
        }
        let marks = "SELECT application_id, user_version FROM pragma_application_id, pragma_user_version";
        let marks = self.0.query_one(marks, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
        transaction.commit()?;
        if marks == (APPLICATION_ID, VERSION) {
            // SQLite does not wait for this lock, which a host that opens the same new file may hold.
            let deadline = Instant::now() + LOCK_WAIT;
            while let Err(error) = self.0.pragma_update(None, "journal_mode", "WAL") {
                if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || Instant::now() > deadline {
                    return Err(error);
                }
                std::thread::sleep(Duration::from_millis(2));
            }
            self.0.pragma_update(None, "synchronous", "NORMAL")?;
        }
        Ok(marks)
    }

    fn begin(&self) -> Result<Transaction<'_>> {
        Transaction::new_unchecked(&self.0, TransactionBehavior::Immediate)
    }

    /// Gives an epoch that is higher than any before.
    pub fn claim(&self, log: &str) -> Result<i64> {
        self.0.prepare_cached("INSERT OR REPLACE INTO epochs (log) VALUES (?)")?.insert([log])
    }

    /// The log's records as JSON, without the first `from`.
    pub fn read(&self, log: &str, from: usize) -> Result<Vec<String>> {
        let query = "SELECT record FROM records WHERE log = ? ORDER BY id LIMIT -1 OFFSET ?";
        self.0.prepare_cached(query)?.query_map(params![log, from as i64], |row| row.get(0))?.collect()
    }

    /// Says whether the fence was still the log's latest.
    pub fn append(&self, commit: &Commit<'_>) -> Result<bool> {
        if !commit.sync {
            return self.write(commit);
        }
        self.0.pragma_update(None, "synchronous", "FULL")?;
        let written = self.write(commit);
        self.0.pragma_update(None, "synchronous", "NORMAL").and(written)
    }

    fn write(&self, Commit { fence, entries, .. }: &Commit<'_>) -> Result<bool> {
        let transaction = self.begin()?;
        let mut current = self.0.prepare_cached("SELECT 1 FROM epochs WHERE epoch = ? AND log = ?")?;
        if !current.exists(params![fence.epoch, fence.log])? {
            return Ok(false);
        }
        let mut insert = self.0.prepare_cached("INSERT INTO records (log, record) VALUES (?, ?)")?;
        for entry in entries {
            insert.execute([entry.log, &serde_json::to_string(&entry.record).expect("records are plain data")])?;
        }
        transaction.commit().map(|()| true)
    }

    /// Its claim goes too, which fences out whoever holds that.
    pub fn remove(&self, log: &str) -> Result<()> {
        let transaction = self.begin()?;
        self.0.prepare_cached("DELETE FROM records WHERE log = ?")?.execute([log])?;
        self.0.prepare_cached("DELETE FROM epochs WHERE log = ?")?.execute([log])?;
        transaction.commit()
    }

    /// Oldest first.
    pub fn list(&self) -> Result<Vec<Tail>> {
        let query = "
            SELECT records.log, iif(json_valid(record), coalesce(record ->> 'type', ''), '')
            FROM (SELECT min(id) AS first, max(id) AS last FROM records GROUP BY log) JOIN records ON id = last
            ORDER BY first";
        self.0
            .prepare_cached(query)?
            .query_map([], |row| Ok(Tail { log: row.get(0)?, last_type: row.get(1)? }))?
            .collect()
    }
}
