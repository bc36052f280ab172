//! What happens to the history in the background: states are saved, and frozen copies are measured and ended.
//!
//! No cell waits for any of it. With a `snapshotDir` every state is saved, the present one first. Without one, a state is
//! pickled only before its frozen copy has to be ended.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use tracing::debug;

use super::State;
use super::budget::Share;
use super::entry::Entry;
use super::scheduler::Priority;
use crate::runtime::sleep_until;
use crate::session::{End, SnapshotChannel};
use crate::store::Serial;
use crate::types::Tie;

/// Measuring takes about as long as a fork for each copy, so it waits for a burst of cells to end.
const MEASURE_AFTER_CELL: Duration = Duration::from_secs(1);
/// Time for a copy that has been killed to give its memory back.
const MEASURE_AFTER_EVICTION: Duration = Duration::from_millis(50);

impl State {
    /// Returns after each thing that it does. Cancel safe.
    pub async fn advance(&mut self) {
        if !self.is_kept() && self.parked.is_empty() {
            return std::future::pending().await;
        }
        self.tidy();
        let now = Instant::now();
        let save = self.next_save(now).filter(|&(_, priority, _)| self.saves.would_give_way_to(priority));
        match save {
            Some((_, _, due)) if due <= now && self.saves.is_saving() => self.saves.cancel(),
            Some((serial, priority, due)) if due <= now => self.start_save(serial, priority),
            _ => {}
        }
        let idle_from = self.evictable(true).next().map(|_| self.idle_from());
        let timers = [save.map(|(.., due)| due), idle_from].into_iter().flatten().filter(|&at| now < at);
        let parked = &mut self.parked;
        let reports = poll_fn(|context| match parked.iter_mut().any(|session| session.poll_supervisor(context)) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        });
        tokio::select! {
            biased;
            Some(outcome) = self.saves.finish(&mut self.history) => self.note_unawaited(outcome),
            () = reports => {}
            () = self.budget.changed() => {}
            () = sleep_until(timers.chain(self.measure_at).min()) => {}
        }
    }

    /// Has the copies measured soon.
    pub(super) fn note_new_copy(&mut self) {
        self.measure_at.get_or_insert_with(|| Instant::now() + MEASURE_AFTER_CELL);
    }

    fn idle_from(&self) -> Instant {
        self.saves.last_change() + self.options.idle_limit()
    }

    /// The entries whose copies may be ended, oldest first. An idle provisioner with no kernel needs none at all.
    fn evictable(&self, is_idle: bool) -> impl Iterator<Item = &Entry> {
        let is_spared = move |entry: &Entry| (self.has_kernel || !is_idle) && self.history.is_copy_in_use(entry);
        self.history.entries().filter(move |entry| entry.contents.copy.is_some() && !is_spared(entry))
    }

    /// The entry whose copy must be ended next, once it has been saved.
    fn to_evict(&self, now: Instant) -> Option<&Entry> {
        let is_idle = self.idle_from() <= now;
        let is_over_budget = self.budget.must_evict() && self.channels().iter().all(|channel| channel.is_measured());
        self.evictable(is_idle).next().filter(|_| is_idle || is_over_budget)
    }

    /// The entry to save next, how urgently, and from when on.
    fn next_save(&self, now: Instant) -> Option<(Serial, Priority, Instant)> {
        self.store.as_ref()?;
        let unsaved = self.to_store().map(|entry| entry.label.serial).next();
        let present = unsaved.filter(|&serial| serial == self.history.present().serial);
        let due =
            present.map(|serial| (serial, Priority::Normal, if self.has_kernel { self.saves.due() } else { now }));
        let evicted = self.to_evict(now).map(|entry| (entry.label.serial, Priority::Normal, now));
        // With no kernel there is no cell to be polite to, and another provisioner may be waiting for the store.
        let older =
            unsaved.map(|serial| (serial, if self.has_kernel { Priority::Idle } else { Priority::Normal }, now));
        due.filter(|&(.., due)| due <= now).or(evicted).or(due).or(older)
    }

    /// The entries that belong in `snapshotDir` and are not there, newest first.
    pub(super) fn to_store(&self) -> impl Iterator<Item = &Entry> {
        let count = match self.options.snapshot_dir {
            Some(_) if self.options.history.is_some() => usize::MAX,
            Some(_) => usize::from(self.is_kept()),
            None => 0,
        };
        self.history.entries().rev().take(count).filter(|entry| entry.can_be_stored())
    }

    fn channels(&self) -> Vec<&Arc<SnapshotChannel>> {
        let mut channels: Vec<_> = self.history.copies().map(|copy| &copy.channel).collect();
        channels.sort_by_key(|channel| Arc::as_ptr(channel));
        channels.dedup_by_key(|channel| Arc::as_ptr(channel));
        channels
    }

    /// Lets go of whatever is no longer needed.
    fn tidy(&mut self) {
        let now = Instant::now();
        if self.measure_at.take_if(|at| *at <= now).is_some() {
            self.channels().iter().for_each(|channel| channel.measure());
        }
        self.update_share();
        while let Some(entry) = self.to_evict(now).filter(|it| it.contents.snapshot.is_some() || it.failure.is_some()) {
            let copy = entry.contents.copy.clone().expect("only entries with copies are evicted");
            debug!(pid = copy.pid, cell = entry.label.cell, "ending a frozen copy to save memory");
            copy.channel.forget_measurement();
            self.measure_at = Some(now + MEASURE_AFTER_EVICTION);
            self.history.end_copies(Tie::Evicted, |each| std::ptr::eq(each, &*copy));
            self.update_share();
        }
        self.close_unused_sessions();
        let is_done = !self.has_kernel && !self.saves.is_saving() && self.to_store().next().is_none();
        if is_done && self.options.snapshot_dir.is_some() {
            self.unlock_store();
        }
    }

    fn update_share(&mut self) {
        let oldest = self.evictable(false).next().and_then(|entry| Some(entry.contents.copy.as_ref()?.taken));
        let bytes = self.channels().iter().map(|channel| channel.measured_bytes()).sum();
        self.budget.set_share(Share { bytes, oldest });
    }

    /// Closes the parked sessions that have lost their supervisor, or have no copies left.
    pub(super) fn close_unused_sessions(&mut self) {
        for session in self.parked.iter().filter(|session| !session.has_supervisor()) {
            self.history.end_copies(Tie::NoCopy, |copy| session.owns(copy));
        }
        // A running save has a handle on its copy too.
        for session in self.parked.extract_if(.., |session| !session.has_copies()) {
            self.closing.spawn(async move { drop(session.close(End::ShutDown).await) });
        }
    }
}
