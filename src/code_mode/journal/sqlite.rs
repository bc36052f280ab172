//! The journal in SQLite. Several hosts may share its file.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, Result, Transaction, TransactionBehavior, params};

use super::{Commit, Tail};
use crate::code_mode::record::VERSION;
use crate::log::OrWarn;
use crate::runtime::clock::Moment;
use crate::sys;

/// "ippj".
const APPLICATION_ID: i32 = 0x6970_706a;
const LOCK_WAIT: Duration = Duration::from_secs(10);
const TABLES: &str = "
    CREATE TABLE records (id INTEGER PRIMARY KEY, log TEXT NOT NULL, record TEXT NOT NULL);
    CREATE INDEX records_by_log ON records (log);
    CREATE TABLE epochs (epoch INTEGER PRIMARY KEY AUTOINCREMENT, log TEXT NOT NULL UNIQUE);";

/// One connection for each file that this process has open. With `sys::isolate_sqlite_locks`, two would conflict on its
/// locks.
static OPEN: Mutex<BTreeMap<sys::FileId, Weak<Mutex<Connection>>>> = Mutex::new(BTreeMap::new());

/// Its methods block.
pub struct Database(Arc<Mutex<Connection>>);

fn connect(path: &Path) -> Result<Arc<Mutex<Connection>>, String> {
    if !path.exists() {
        // Create the file ourselves, to make it private: it holds tools' arguments and results. This fails if another
        // host has just created it; any other cause is reported by the next step.
        let folder = sys::create_private_folder(path.parent().unwrap_or(path));
        folder.and_then(|()| sys::create_private_file(path)).or_warn("create the journal");
    }
    let (file, mut open) = (sys::file_id(path).map_err(|error| error.to_string())?, OPEN.lock());
    if let Some(connection) = open.get(&file).and_then(Weak::upgrade) {
        return Ok(connection);
    }
    sys::isolate_sqlite_locks();
    let connection = Arc::new(Mutex::new(Connection::open(path).map_err(|error| error.to_string())?));
    open.retain(|_, connection| connection.strong_count() > 0);
    open.insert(file, Arc::downgrade(&connection));
    Ok(connection)
}

/// Creates the tables in an empty database, and returns its application id and version. Another program's database is
/// left unchanged.
fn prepare(connection: &Connection) -> Result<(i32, u32)> {
    connection.busy_timeout(LOCK_WAIT)?;
    // On macOS a plain `fsync` leaves the data in the drive's cache. Other systems ignore this.
    connection.pragma_update(None, "fullfsync", true)?;
    let transaction = begin(connection)?;
    if connection.query_one("SELECT count(*) = 0 FROM sqlite_schema", [], |row| row.get(0))? {
        connection.execute_batch(TABLES)?;
        connection.pragma_update(None, "application_id", APPLICATION_ID)?;
        connection.pragma_update(None, "user_version", VERSION)?;
    }
    let marks = "SELECT application_id, user_version FROM pragma_application_id, pragma_user_version";
    let marks = connection.query_one(marks, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
    transaction.commit()?;
    if marks == (APPLICATION_ID, VERSION) {
        // The busy timeout does not cover this lock, which another host that is opening the same new file may hold.
        let deadline = Moment::now() + LOCK_WAIT;
        while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
            if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || Moment::now() > deadline {
                return Err(error);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        connection.pragma_update(None, "synchronous", "NORMAL")?;
    }
    Ok(marks)
}

fn begin(connection: &Connection) -> Result<Transaction<'_>> {
    Transaction::new_unchecked(connection, TransactionBehavior::Immediate)
}

fn write(connection: &Connection, Commit { fence, entries, .. }: &Commit<'_>) -> Result<bool> {
    let transaction = begin(connection)?;
    let mut current = connection.prepare_cached("SELECT 1 FROM epochs WHERE epoch = ? AND log = ?")?;
    if !current.exists(params![fence.epoch, fence.log])? {
        return Ok(false);
    }
    let mut insert = connection.prepare_cached("INSERT INTO records (log, record) VALUES (?, ?)")?;
    for entry in entries {
        insert.execute([entry.log, &serde_json::to_string(&entry.record).expect("records are plain data")])?;
    }
    transaction.commit().map(|()| true)
}

impl Database {
    /// With no path, it is in memory.
    pub fn open(path: Option<&Path>) -> Result<Self, String> {
        let connection = match path {
            Some(path) => connect(path)?,
            None => Arc::new(Mutex::new(Connection::open_in_memory().map_err(|error| error.to_string())?)),
        };
        let marks = prepare(&connection.lock()).map_err(|error| error.to_string())?;
        match marks {
            (APPLICATION_ID, VERSION) => Ok(Self(connection)),
            (APPLICATION_ID, version) => Err(format!("its format is version {version}, from a later release")),
            _ => Err("it is a database of something else".into()),
        }
    }

    /// Returns a new epoch for `log`, higher than any before.
    pub fn claim(&self, log: &str) -> Result<i64> {
        self.0.lock().prepare_cached("INSERT OR REPLACE INTO epochs (log) VALUES (?)")?.insert([log])
    }

    /// The log's records as JSON, without the first `from`.
    pub fn read(&self, log: &str, from: usize) -> Result<Vec<String>> {
        let query = "SELECT record FROM records WHERE log = ? ORDER BY id LIMIT -1 OFFSET ?";
        self.0.lock().prepare_cached(query)?.query_map(params![log, from as i64], |row| row.get(0))?.collect()
    }

    /// Returns false, and writes nothing, if the commit's fence is no longer the log's latest.
    pub fn append(&self, commit: &Commit<'_>) -> Result<bool> {
        let connection = self.0.lock();
        if !commit.sync {
            return write(&connection, commit);
        }
        connection.pragma_update(None, "synchronous", "FULL")?;
        let written = write(&connection, commit);
        connection.pragma_update(None, "synchronous", "NORMAL").and(written)
    }

    /// Deletes the log and its epoch, so that appends by its current holder fail.
    pub fn remove(&self, log: &str) -> Result<()> {
        let connection = self.0.lock();
        let transaction = begin(&connection)?;
        connection.prepare_cached("DELETE FROM records WHERE log = ?")?.execute([log])?;
        connection.prepare_cached("DELETE FROM epochs WHERE log = ?")?.execute([log])?;
        transaction.commit()
    }

    /// Every log with the type of its last record, oldest first.
    pub fn list(&self) -> Result<Vec<Tail>> {
        let query = "
            SELECT records.log, iif(json_valid(record), coalesce(record ->> 'type', ''), '')
            FROM (SELECT min(id) AS first, max(id) AS last FROM records GROUP BY log) JOIN records ON id = last
            ORDER BY first";
        self.0
            .lock()
            .prepare_cached(query)?
            .query_map([], |row| Ok(Tail { log: row.get(0)?, last_type: row.get(1)? }))?
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_journal_and_a_reopened_one_ask_for_full_syncs() {
        let folder = tempfile::tempdir().unwrap();
        for _ in 0..2 {
            let database = Database::open(Some(&folder.path().join("runs.sqlite"))).unwrap();
            assert_eq!(database.0.lock().pragma_query_value(None, "fullfsync", |row| row.get(0)), Ok(true));
        }
    }
}
