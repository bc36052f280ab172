//! Has a frozen copy, or the kernel itself, stream its variables, and watches it for a value that hangs or crashes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::AsyncReadExt;
use tokio_util::sync::CancellationToken;

use super::assembly::{Assembly, Received};
use super::culprits::Culprits;
use super::in_kernel::KernelSave;
use super::options::StateOptions;
use super::stream::{FIRST_WORD, Setback, Stream, Working, crashes};
use crate::runtime::clock::timeout;
use crate::session::{FrozenCopy, SaveOrder, SuspectValue};
use crate::store::{Store, Unit};
use crate::types::{Action, Loss};

/// How long saves in the background pass over a suspect, although cells may have mended it.
pub const SUSPECT_REST: Duration = Duration::from_secs(60);
pub const MAX_ATTEMPTS: usize = 12;

/// The process that pickles.
#[derive(Clone)]
pub enum Source {
    Copy(Arc<FrozenCopy>),
    Kernel(Arc<KernelSave>),
}

/// A value that has stopped a pickler. It is passed over while its name holds the same object, until it is forgiven.
struct Suspect {
    value: SuspectValue,
    place: Place,
    since: Instant,
}

/// Where a value stopped its pickler.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// It may only have been waiting for a thread, which a tied copy does not have.
    WaitingInTiedCopy,
    Copy,
    /// Another try would hold up the cells.
    Kernel,
}

#[derive(Default)]
pub struct Saver {
    /// By name.
    suspects: BTreeMap<String, Suspect>,
    pub culprits: Culprits,
    /// Units that failed to load, and go into every new snapshot.
    pub carried: Vec<Unit>,
    /// Ends the present save.
    pub cancelled: CancellationToken,
    /// Whether the present save runs at the lowest priority.
    pub is_idle: bool,
    /// Whether the last save from a copy could not even begin.
    had_no_worker: bool,
}

impl Saver {
    /// For a frozen copy, or else for the kernel itself.
    pub fn order(&self, copy: Option<&FrozenCopy>, options: &StateOptions, only: Option<Vec<String>>) -> SaveOrder {
        let is_tied = copy.is_some_and(|copy| copy.tie.is_some());
        let suspects = self.suspects.values().filter(|suspect| is_tied || suspect.place != Place::WaitingInTiedCopy);
        let culprits = self.culprits.to_skip().filter(|_| copy.is_none());
        SaveOrder {
            only,
            suspects: suspects.map(|suspect| &suspect.value).chain(culprits).cloned().collect(),
            max_variable_bytes: options.variable_limit(),
            max_bytes: options.total_limit(),
            is_idle: self.is_idle,
            is_tied,
            is_careful: false,
        }
    }

    pub fn suspect(&mut self, Working { name, address, kind }: Working, effect: &str, place: Place) {
        tracing::debug!(effect, "a value will be left out of the snapshot");
        // The kernel gives no second try, so it must notice when a cell has taken that kind of thing out of the value.
        let (address, kind) = (Some(address), (place == Place::Kernel).then_some(kind));
        let value = SuspectValue { name: name.clone(), address, kind, reason: format!("pickling it {effect}") };
        self.suspects.insert(name, Suspect { value, place, since: Instant::now() });
    }

    /// Gives suspects another try, because a cell has run since. A save in the background is in no hurry to.
    pub fn forgive(&mut self, last_cell_ended: Instant, is_awaited: bool) {
        let rests = |suspect: &Suspect| {
            !is_awaited && (suspect.place == Place::Kernel || suspect.since.elapsed() < SUSPECT_REST)
        };
        self.suspects.retain(|_, suspect| suspect.since > last_cell_ended || rests(suspect));
    }

    /// Whether the kernel itself might do better than a copy has, with this `outcome`.
    pub fn kernel_may_do_better(&self, outcome: &Result<Received, String>) -> bool {
        let waited = |loss: &Loss| self.suspects.get(&loss.name).is_some_and(|it| it.place == Place::WaitingInTiedCopy);
        outcome.as_ref().map_or(self.had_no_worker, |received| received.manifest.skipped.iter().any(waited))
    }

    /// The kernel must be sent its [`Self::order`] as a request. A copy gets it from here.
    pub async fn receive(
        &mut self,
        source: &Source,
        options: &StateOptions,
        only: Option<Vec<String>>,
        store: Option<&Arc<Store>>,
    ) -> Result<Received, String> {
        self.had_no_worker = false;
        let copy = match source {
            Source::Copy(copy) => copy,
            Source::Kernel(save) => return self.receive_from_kernel(save, options.total_limit(), store).await,
        };
        for _ in 0..MAX_ATTEMPTS {
            let order = self.order(Some(copy), options, only.clone());
            let mut assembly = Assembly::new(store.cloned(), order.max_bytes);
            let attempt = self.cancelled.run_until_cancelled(attempt(copy, &order, &mut assembly)).await;
            // No write may still be under way when stray chunks are collected.
            assembly.await_writes(0).await;
            let Err(failure) = attempt.unwrap_or(Err((Setback::Cancelled, None))) else { return assembly.finish() };
            let was_waiting = stop_worker(copy).await;
            match failure {
                // At the lowest priority, silence may only mean that the machine is busy.
                (Setback::Stalled, _) if std::mem::take(&mut self.is_idle) => {}
                // One that was computing would do the same in the kernel, where it might be past interrupting.
                (Setback::Stalled, Some(value)) if was_waiting && order.is_tied => {
                    self.suspect(value, "hangs", Place::WaitingInTiedCopy);
                }
                (Setback::Stalled, Some(value)) => self.suspect(value, "hangs", Place::Copy),
                (Setback::Deadlocked, Some(value)) => {
                    self.suspect(value, "waits for a thread", Place::WaitingInTiedCopy)
                }
                (Setback::Crashed(exit), Some(value)) => self.suspect(value, &crashes(&exit), Place::Copy),
                (setback, _) => {
                    self.had_no_worker = matches!(setback, Setback::Deadlocked | Setback::NoWorker(_));
                    return Err(setback.cause());
                }
            }
        }
        Err(format!("more than {MAX_ATTEMPTS} values hang or crash when they are pickled"))
    }
}

/// If a failure names a value, another attempt without that may succeed.
async fn attempt(
    copy: &FrozenCopy,
    order: &SaveOrder,
    assembly: &mut Assembly,
) -> Result<(), (Setback, Option<Working>)> {
    let mut pickles = copy.channel.pickles().await;
    let mut stream = Stream::new(&mut *pickles);
    copy.channel.send(Action::Save, copy.pid, serde_json::to_vec(order).expect("an order is plain data"));
    let read = async {
        loop {
            let frame = stream.next().await?;
            if stream.take(frame, assembly).await?.is_some() {
                return Ok(());
            }
        }
    };
    read.await.map_err(|setback| (setback, stream.working))
}

/// Throws away what it had sent, which may end in the middle of a frame. Says whether it had been blocked, rather than
/// computing.
async fn stop_worker(copy: &FrozenCopy) -> bool {
    let (mut pickles, mut unread) = (copy.channel.pickles().await, Vec::with_capacity(64 << 10));
    let marker = uuid::Uuid::new_v4().into_bytes();
    copy.channel.send(Action::Stop, copy.pid, marker.into());
    while let Some(Ok(1..)) = timeout(FIRST_WORD, pickles.read_buf(&mut unread)).await {
        if let Some((&was_waiting, _)) = unread.split_last().filter(|(_, rest)| rest.ends_with(&marker)) {
            return was_waiting == 1;
        }
        unread.drain(..unread.len().saturating_sub(marker.len() + 1));
    }
    false
}
