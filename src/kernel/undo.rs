//! Puts the variables back as a snapshot has them, in the same process.

use serde::Serialize;

use super::desk::Life;
use super::driver::Driver;
use super::outbox::Reply;
use super::protocol::{StateStep, Task};
use super::request::UndoTarget;
use super::serve::Fault;
use super::session::Session;
use crate::snapshot::{Difference, Loss, Serial, Store, Unit};

#[derive(Debug, Serialize)]
pub struct Undone {
    pub restored: Vec<String>,
    pub removed: Vec<String>,
    pub kept: Vec<String>,
    /// What was there, and could not be brought back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<Loss>,
}

impl Undone {
    /// The line for the stderr of a cell that was not rolled back in full.
    pub(super) fn exceptions(&self) -> Option<String> {
        let kept = self.kept.iter().map(|name| format!("`{name}` (it has no saved form, and stays as it is)"));
        let all: Vec<_> =
            kept.chain(self.failed.iter().map(|Loss { name, reason }| format!("`{name}` ({reason})"))).collect();
        (!all.is_empty()).then(|| format!("The cell was rolled back, except for {}.", all.join(", ")))
    }
}

impl Driver {
    pub(super) async fn checkpoints(&self, session: &mut Session) -> Result<Reply, Fault> {
        let Some(keep) = self.options.state.history else { return Ok(Reply::Checkpoints(Vec::new())) };
        session.finish_saving().await?;
        let mut all = self.store(session).await?.checkpoints();
        // An older one may still be there as the state before the oldest.
        let listed = all.split_off(all.len().saturating_sub(keep));
        Ok(Reply::Checkpoints(listed.into_iter().map(|(_, checkpoint)| checkpoint).collect()))
    }

    pub(super) async fn undo(
        &mut self,
        session: &mut Session,
        life: &Life,
        target: UndoTarget,
    ) -> Result<Reply, Fault> {
        if self.options.state.history.is_none() {
            return Err(Fault::failed("Cannot undo: this kernel keeps no history\n\nhint: set the `history` option"));
        }
        session.finish_saving().await?;
        let store = self.store(session).await?;
        let serial = find(&store, session.keeper.label.head, target).map_err(Fault::failed)?;
        Ok(Reply::Undone(self.check_out(session, life, serial).await?))
    }

    /// Makes sure that the present state can be had again, until it is unpinned.
    pub(super) async fn pin_present_state(&self, session: &mut Session, life: &Life) -> Result<Serial, Fault> {
        self.store(session).await?;
        match self.freeze(session, life).await? {
            Some(copy) => session.keeper.changed(Some(copy)),
            None => _ = self.capture(session, life, None).await?,
        }
        Ok(session.keeper.pin())
    }

    pub(super) async fn roll_back(
        &mut self,
        session: &mut Session,
        life: &Life,
        serial: Serial,
    ) -> Result<Undone, Fault> {
        session.keeper.drop_replaceable();
        session.keeper.hasten();
        session.finish_saving().await?;
        session.settle().await?;
        if session.keeper.owed_by_kernel().is_some() {
            self.save_what_is_owed(session, life).await?;
        }
        self.check_out(session, life, serial).await
    }

    async fn check_out(&mut self, session: &mut Session, life: &Life, serial: Serial) -> Result<Undone, Fault> {
        let store = self.store(session).await?;
        let Some(target) = store.get(serial) else {
            let cause = session.keeper.trouble.as_deref().unwrap_or("it is no longer kept");
            return Err(Fault::failed(format!("the state to return to was not saved: {cause}")));
        };
        let names = target.live_units().flat_map(Unit::names).cloned().collect();
        let live = self.capture(session, life, Some(names)).await?.manifest;
        let Difference { unchanged, to_load, rebound, removed, kept } = Difference::new(&target, &live, &session.names);

        let units = unchanged.into_iter().map(Into::into).collect();
        self.step(session, life, &Task::state(StateStep::Keep { units, names: &removed }), false).await?;
        let misses = self.load_units(session, life, &store, to_load.clone()).await?;
        self.finish_loading(session, life).await?;
        let (mut restored, mut failed) = (rebound, Vec::new());
        for unit in to_load {
            match misses.get(&unit.id) {
                Some(miss) => failed.extend(unit.losses(&miss.reason)),
                None => restored.extend(unit.names().cloned()),
            }
        }
        failed.extend(target.skipped.iter().filter(|loss| !kept.contains(&loss.name)).cloned());
        restored.sort();

        session.keeper.carry_forward(&target.units, |unit| unit.carried);
        session.keeper.label.head = target.label.head;
        if self.options.state.is_kept() {
            let copy = self.freeze(session, life).await?;
            session.keeper.changed(copy);
        }
        Ok(Undone { restored, removed, kept, failed })
    }
}

fn find(store: &Store, mut head: Option<Serial>, target: UndoTarget) -> Result<Serial, String> {
    match target {
        UndoTarget::Cell(cell) => {
            let checkpoints = store.checkpoints();
            let found = checkpoints.iter().rfind(|(_, checkpoint)| checkpoint.cell == cell);
            found.map(|&(serial, _)| serial).ok_or_else(|| {
                format!("Cannot check out cell {cell}: there is no such checkpoint\n\nhint: `checkpoints()` lists them")
            })
        }
        UndoTarget::Back(cells) => {
            let mut serial = 0;
            for done in 0..cells {
                let before = head.and_then(|head| store.get(store.get(head)?.label.checkpoint.as_ref()?.before));
                let Some(before) = before else {
                    return Err(format!(
                        "Cannot undo {cells} cell{}: the history goes back {done}\n\n\
                         hint: undo fewer, or keep more with `history: {{ keep }}`",
                        if cells == 1 { "" } else { "s" }
                    ));
                };
                (serial, head) = (before.label.serial, before.label.head);
            }
            Ok(serial)
        }
    }
}
