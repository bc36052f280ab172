//! Saves that somebody waits for.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::death::End;
use super::desk::Life;
use super::driver::Driver;
use super::options::Limits;
use super::outbox::{Event, Reply};
use super::protocol::{StateStep, Task};
use super::serve::Fault;
use super::session::Session;
use super::stop::StopReason;
use crate::error::Error;
use crate::runtime::blocking;
use crate::runtime::clock::{Moment, timeout};
use crate::snapshot::{OpenError, Saved, Source, Store};

/// How long a start waits for another provisioner to let go of the folder.
const LOCK_WAIT: Duration = Duration::from_secs(2);
/// The bound on the save of a shutdown, however steadily it is getting on.
const FINAL_SAVE_WAIT: Duration = Duration::from_secs(300);

impl Driver {
    pub(super) async fn open_store(&self) -> Result<Arc<Store>, Error> {
        let path = self.options.state.snapshot_dir.clone().unwrap_or_else(|| self.scratch.join("state"));
        let session = self.options.session_id.as_ref().map(|id| format!(" (session {id})")).unwrap_or_default();
        let holder = format!("process {}{session}", std::process::id());
        let deadline = Moment::now() + LOCK_WAIT;
        loop {
            let (folder, holder) = (path.clone(), holder.clone());
            let error = match blocking(move || Store::open(&folder, &holder)).await {
                Ok(store) => return Ok(Arc::new(store)),
                Err(error) => error,
            };
            let hint = match error {
                OpenError::Held(_) if Moment::now() < deadline => {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                    continue;
                }
                OpenError::Held(_) => "dispose that provisioner first, or give this one another `snapshotDir`",
                OpenError::Newer(_) => "upgrade ipython-provisioner, or use another `snapshotDir`",
                OpenError::Io(_) => "check that `snapshotDir` is a folder that this user can write to",
            };
            return Err(Error::start(format!("Cannot use the snapshot folder `{}`: {error}", path.display()), hint));
        }
    }

    /// A rollback or a fork needs one even where no state is kept.
    pub(super) async fn store(&self, session: &mut Session) -> Result<Arc<Store>, Fault> {
        if let Some(store) = &session.keeper.store {
            return Ok(store.clone());
        }
        let store = self.open_store().await.map_err(Fault::Failed)?;
        session.keeper.attach(store.clone());
        Ok(store)
    }

    /// Takes a copy of the kernel, if it can be had.
    pub(super) async fn freeze(&self, session: &mut Session, life: &Life) -> Result<Option<u32>, Fault> {
        Ok(self.step(session, life, &Task::Look, true).await?.copy)
    }

    /// Saves the present state. With `only`, just describes those names.
    pub(super) async fn capture(
        &self,
        session: &mut Session,
        life: &Life,
        only: Option<Vec<String>>,
    ) -> Result<Saved, Fault> {
        self.store(session).await?;
        let Some(copy) = self.freeze(session, life).await? else {
            return self.capture_in_kernel(session, life, only).await;
        };
        session.finish_saving().await?;
        session.keeper.start(Source::Copy(copy), only.clone());
        match self.outcome(session).await {
            Ok(saved) if session.keeper.kernel_may_do_better(&saved) => {
                Ok(Fault::split(self.capture_in_kernel(session, life, only).await)?.unwrap_or(saved))
            }
            outcome => outcome,
        }
    }

    async fn capture_in_kernel(
        &self,
        session: &mut Session,
        life: &Life,
        only: Option<Vec<String>>,
    ) -> Result<Saved, Fault> {
        session.finish_saving().await?;
        let source = Source::Kernel(session.pid.unwrap_or_default());
        let order = session.keeper.start(source, only).ok_or(Fault::Failed(Error::Busy))?;
        session.begin(self.new_active(&Limits::default()), &Task::state(StateStep::Save { order: &order }), false, "");
        let outcome = self.outcome(session).await;
        if let (Err(Fault::Failed(_)), Some(active)) = (&outcome, &mut session.active) {
            active.ladder.stop(StopReason::Abort, Moment::now());
        }
        if !matches!(outcome, Err(Fault::Ended(_))) {
            self.drive(session, life, None).await?;
            session.finish_step();
        }
        outcome
    }

    async fn outcome(&self, session: &mut Session) -> Result<Saved, Fault> {
        while session.keeper.outcome.is_none() && session.keeper.is_busy() {
            session.advance().await?;
        }
        let outcome = session.keeper.outcome.take().ok_or(Fault::Failed(Error::Busy))?;
        outcome.map_err(|cause| {
            Fault::failed(format!(
                "Cannot save the kernel's state: {cause}\n\nhint: the previous snapshot is still whole"
            ))
        })
    }

    /// Where there are no copies, the kernel saves between cells.
    pub(super) async fn save_what_is_owed(&self, session: &mut Session, life: &Life) -> Result<(), End> {
        if let Err(error) = Fault::split(self.capture_in_kernel(session, life, None).await)? {
            session.keeper.trouble = error.to_string().lines().next().map(Into::into);
        }
        Ok(())
    }

    /// Nobody is left to be told of a failure but the host itself.
    pub(super) async fn save_finally(&self, session: &mut Session, life: &Life) -> Result<(), End> {
        let save = async {
            // The cells' threads may have changed something since the last copy was taken.
            if session.has_run_cells {
                let saved = match session.is_free() {
                    true => Fault::split(self.capture(session, life, None).await)?,
                    false => Err(Error::Busy),
                };
                match saved {
                    Ok(_) => return Ok::<_, End>(None),
                    // There is no copy to fall back on.
                    Err(error) if !self.options.state.is_kept() => {
                        return Ok(error.to_string().lines().next().map(Into::into));
                    }
                    Err(_) => {}
                }
            }
            session.keeper.hasten();
            session.finish_saving().await?;
            Ok(session.keeper.trouble.take())
        };
        let trouble = timeout(FINAL_SAVE_WAIT, save).await.unwrap_or(Ok(Some("it took too long".into())))?;
        if let Some(cause) = trouble {
            let message = format!("The Python kernel's last state could not be saved: {cause}");
            self.desk.outbox.push(Event::Warning { message }, 0);
        }
        Ok(())
    }

    pub(super) async fn save_on_request(&self, session: &mut Session, life: &Life) -> Result<Reply, Fault> {
        if !self.options.state.is_kept() {
            return Ok(Reply::Nothing);
        }
        Ok(Reply::Saved(Box::new(self.capture(session, life, None).await?)))
    }

    pub(super) async fn prune(&self, session: &mut Session, life: &Life) -> Result<Reply, Fault> {
        let Reply::Saved(saved) = self.save_on_request(session, life).await? else { return Ok(Reply::Nothing) };
        let (mut pruned, mut oversized) = (Vec::new(), saved.oversized);
        // A value counts toward the variables that hold it only once its own name is gone.
        while !oversized.is_empty() {
            self.step(session, life, &Task::state(StateStep::Forget { names: &oversized }), false).await?;
            pruned.append(&mut oversized);
            oversized = self.capture(session, life, None).await?.oversized;
            // A thread may bind a name again as often as we delete it.
            oversized.retain(|name| !pruned.contains(name));
        }
        Ok(Reply::Names(pruned))
    }

    /// Makes a store of the present state in `folder`, for a fork to start from.
    pub(super) async fn export(&self, session: &mut Session, life: &Life, folder: PathBuf) -> Result<Reply, Fault> {
        let (saved, store) = (self.capture(session, life, None).await?, self.store(session).await?);
        let export = move || Ok::<_, OpenError>(Store::open(&folder, "")?.adopt(&store, &saved.manifest)?);
        blocking(export).await.map_err(|error| Fault::failed(format!("Cannot copy the kernel's state: {error}")))?;
        Ok(Reply::Nothing)
    }
}
