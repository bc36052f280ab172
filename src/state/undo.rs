//! Puts the variables back as an earlier state has them, in the same process.

use tracing::debug;

use super::State;
use super::history::{Contents, Target};
use super::plan::Difference;
use super::restore::to_carry;
use crate::error::Error;
use crate::events::Undone;
use crate::session::{Fault, Session, StateStep, Task};
use crate::store::{Label, Serial, Unit};

impl State {
    pub async fn undo(&mut self, session: &mut Session, target: Target) -> Result<Undone, Fault> {
        let serial = self.history.find(target)?;
        debug!(?target, serial, "undoing");
        self.flush(session).await?;
        let (undone, label) = self.load_variables(session, serial).await?;
        let contents = Contents::of_copy(session.freeze().await?);
        self.history.push_checkout(&label, contents);
        self.saves.note_change();
        Ok(undone)
    }

    /// Keeps the present state for [`Self::roll_back`], until [`Self::unpin`].
    pub async fn pin(&mut self, session: &mut Session) -> Result<Serial, Fault> {
        match session.freeze().await? {
            Some(copy) => self.record_change(Some(copy)),
            None => _ = self.capture(session, None).await?,
        }
        let serial = self.history.present().serial;
        self.history.pin(Some(serial));
        Ok(serial)
    }

    pub fn unpin(&mut self) {
        self.history.pin(None);
    }

    /// Takes back what a failed cell did. The cell stays in the history, as one that changed nothing.
    pub async fn roll_back(&mut self, session: &mut Session, serial: Serial) -> Result<Undone, Fault> {
        debug!(serial, "rolling back");
        self.flush_history(session).await?;
        session.await_interrupts().await?;
        if self.options.history.is_some() && self.due_in_kernel().is_some() {
            self.save_in_kernel(session).await?;
        }
        let (undone, _) = self.load_variables(session, serial).await?;
        if self.is_kept() {
            let copy = session.freeze().await?;
            self.record_change(copy);
        }
        Ok(undone)
    }

    /// Loads those that differ from the live ones. Also gives the label of the state that they come from.
    async fn load_variables(&mut self, session: &mut Session, serial: Serial) -> Result<(Undone, Label), Fault> {
        self.save_entry(session, serial).await?;
        let entry = self.history.get(serial).cloned().ok_or(Error::StateLost(None))?;
        let target = entry.contents.snapshot.ok_or(Error::StateLost(entry.failure))?;
        let names = target.live_units().flat_map(Unit::names).cloned().collect();
        let live = self.capture(session, Some(names)).await?.manifest;
        let Difference { unchanged, to_load, rebound, removed, kept } = Difference::new(&target, &live, &session.names);

        let (units, store) = (unchanged.into_iter().map(Into::into).collect(), self.store().await?);
        session.step(&Task::state(StateStep::Keep { units, names: &removed }), false).await?;
        let misses = self.loader.load_units(session, &store, to_load.clone()).await?;
        self.loader.finish(session).await.map(drop)?;
        let (mut restored, mut failed) = (rebound, Vec::new());
        for unit in to_load {
            match misses.get(&unit.id) {
                Some(miss) => failed.extend(unit.losses(&miss.to_string())),
                None => restored.extend(unit.names().cloned()),
            }
        }
        failed.extend(target.skipped.iter().filter(|loss| !kept.contains(&loss.name)).cloned());
        restored.sort();
        self.saves.carry(to_carry(&target.units, |unit| unit.carried));
        Ok((Undone { restored, removed, kept, failed }, entry.label))
    }
}
