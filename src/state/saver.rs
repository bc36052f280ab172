//! Has a frozen copy, or the kernel itself, stream its variables, and watches it for a value that hangs or crashes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use tokio_util::codec::FramedRead;
use tokio_util::sync::CancellationToken;

use super::assembly::{Assembly, Received, Skipped};
use super::options::StateOptions;
use crate::frame::FrameCodec;
use crate::runtime::clock::timeout;
use crate::session::{FrozenCopy, SaveOrder, SnapshotChannel, SuspectValue};
use crate::store::{Store, Unit};
use crate::sys;
use crate::types::{Action, Loss};

/// A pickler that is silent for this long hangs.
const STALL: Duration = Duration::from_secs(5);
/// Before its first value it may have modules to compile.
const FIRST_WORD: Duration = Duration::from_secs(15);
/// Looking for what millions of objects share is silent for longer, but it is our own code and does end.
const OWN_WORK: Duration = Duration::from_secs(120);
/// How long saves in the background pass over a suspect, although cells may have mended it.
pub const SUSPECT_REST: Duration = Duration::from_secs(60);
const QUIET: Duration = Duration::from_millis(50);
const MAX_ATTEMPTS: usize = 12;

/// The process that pickles.
pub enum Source {
    Copy(Arc<FrozenCopy>),
    Kernel(Arc<SnapshotChannel>),
}

impl Source {
    fn channel(&self) -> &SnapshotChannel {
        match self {
            Self::Copy(copy) => &copy.channel,
            Self::Kernel(channel) => channel,
        }
    }

    /// Stops the pickler, and throws away what it had sent, which may end in the middle of a frame. Says whether it was
    /// a copy's worker that had been blocked, rather than computing.
    async fn abandon(&self) -> bool {
        let (mut pickles, mut unread) = (self.channel().pickles().await, Vec::with_capacity(64 << 10));
        let Self::Copy(copy) = self else {
            let drain = async {
                while let Some(Ok(1..)) = timeout(QUIET, pickles.read_buf(&mut unread)).await {
                    unread.clear();
                }
            };
            timeout(STALL, drain).await;
            return false;
        };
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
}

/// A value that has stopped a pickler. It is passed over while its name holds the same object, until it is forgiven.
struct Suspect {
    value: SuspectValue,
    place: Place,
    since: Instant,
}

/// Where a value stopped its pickler.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// It may only have been waiting for a thread, which a tied copy does not have.
    WaitingInTiedCopy,
    Copy,
    /// Another try would hold up the cells.
    Kernel,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Message {
    Working {
        name: String,
        address: u64,
    },
    Alive,
    /// The value's own code has returned.
    Worked,
    Chunk,
    /// Ends a blob.
    LastChunk,
    /// Takes the blobs since the last unit.
    Unit {
        members: BTreeMap<String, Vec<String>>,
        needs: Vec<String>,
        rank: u8,
        digests: BTreeMap<String, String>,
        class_tokens: Vec<String>,
    },
    /// Takes one blob, the surroundings.
    End {
        skipped: Vec<Skipped>,
    },
    WorkerEnded {
        status: i32,
    },
    /// Something went wrong that is no one value's fault.
    Failed {
        cause: String,
    },
    /// The supervisor has killed a worker whose threads all waited for each other.
    Deadlocked,
    NotCloned,
    Gone,
}

/// The name of the variable that is being pickled, and the address of its value.
type Working = (String, u64);

/// If it names a value, another attempt without that may succeed.
enum Setback {
    Stalled(Option<Working>),
    Deadlocked(Option<Working>),
    Crashed(Option<Working>, String),
    /// The copy has failed, and the kernel itself might not.
    NoWorker(&'static str),
    Other(String),
}

#[derive(Default)]
pub struct Saver {
    /// By name.
    suspects: BTreeMap<String, Suspect>,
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
        SaveOrder {
            only,
            suspects: suspects.map(|suspect| suspect.value.clone()).collect(),
            max_variable_bytes: options.variable_limit(),
            max_bytes: options.total_limit(),
            is_idle: self.is_idle,
            is_tied,
        }
    }

    fn suspect(&mut self, (name, address): Working, effect: &str, place: Place) {
        tracing::debug!(effect, "a value will be left out of the snapshot");
        let value = SuspectValue { name: name.clone(), address, reason: format!("pickling it {effect}") };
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
        let copy = if let Source::Copy(copy) = source { Some(&**copy) } else { None };
        self.had_no_worker = false;
        for _ in 0..MAX_ATTEMPTS {
            let order = self.order(copy, options, only.clone());
            let mut assembly = Assembly::new(store.cloned(), order.max_bytes);
            let attempt =
                self.cancelled.clone().run_until_cancelled_owned(self.attempt(source, &order, &mut assembly)).await;
            let attempt = attempt.unwrap_or_else(|| Err(Setback::Other("it was cancelled".into())));
            // No write may still be under way when stray chunks are collected.
            assembly.await_writes(0).await;
            let setback = match attempt {
                Ok(()) => return assembly.finish(),
                Err(setback) => setback,
            };
            let was_waiting = source.abandon().await;
            match setback {
                // At the lowest priority, silence may only mean that the machine is busy.
                Setback::Stalled(_) if std::mem::take(&mut self.is_idle) => {}
                Setback::Stalled(None) => return Err("the process that saves hangs".into()),
                // One that was computing would do the same in the kernel, where it might be past interrupting.
                Setback::Stalled(Some(value)) if was_waiting && order.is_tied => {
                    self.suspect(value, "hangs", Place::WaitingInTiedCopy);
                }
                Setback::Stalled(Some(value)) => self.suspect(value, "hangs", Place::Copy),
                Setback::Deadlocked(Some(value)) => self.suspect(value, "waits for a thread", Place::WaitingInTiedCopy),
                Setback::Deadlocked(None) => return self.no_worker("the process that saves waits for a thread"),
                Setback::NoWorker(cause) => return self.no_worker(cause),
                Setback::Crashed(Some(value), how) => {
                    self.suspect(value, &format!("crashes Python ({how})"), Place::Copy);
                }
                Setback::Crashed(None, how) => return Err(format!("the process that saves crashes Python ({how})")),
                Setback::Other(cause) => return Err(cause),
            }
        }
        Err(format!("more than {MAX_ATTEMPTS} values hang or crash when they are pickled"))
    }

    fn no_worker(&mut self, cause: &str) -> Result<Received, String> {
        self.had_no_worker = true;
        Err(cause.into())
    }

    async fn attempt(&mut self, source: &Source, order: &SaveOrder, assembly: &mut Assembly) -> Result<(), Setback> {
        let broken = |_| Setback::Other("the kernel's snapshot channel is broken".into());
        let mut pickles = source.channel().pickles().await;
        let mut channel = FramedRead::with_capacity(&mut *pickles, FrameCodec, 1 << 20);
        if let Source::Copy(copy) = source {
            copy.channel.send(Action::Save, copy.pid, serde_json::to_vec(order).expect("an order is plain data"));
        }
        let (mut working, mut patience) = (None, FIRST_WORD);
        loop {
            let frame = match (timeout(patience, channel.next()).await, source) {
                (Some(Some(frame)), _) => frame.map_err(broken)?,
                (Some(None), _) => return Err(Setback::Other("the kernel is gone".into())),
                // The kernel passes over the value that it is interrupted in, and goes on.
                (None, Source::Kernel(commands)) if working.is_some() => {
                    working.take().into_iter().for_each(|value| self.suspect(value, "hangs", Place::Kernel));
                    commands.send(Action::Interrupt, 0, Vec::new());
                    continue;
                }
                (None, _) => return Err(Setback::Stalled(working)),
            };
            patience = STALL;
            match frame.parse().map_err(broken)? {
                Message::Working { name, address } => working = Some((name, address)),
                Message::Alive => {}
                Message::Worked => (working, patience) = (None, OWN_WORK),
                Message::Chunk => assembly.chunk(frame.body, false).await,
                Message::LastChunk => assembly.chunk(frame.body, true).await,
                Message::Unit { members, needs, rank, digests, class_tokens } => {
                    assembly.unit(Unit { members, rank, digests, ..Unit::default() }, needs, &class_tokens).await;
                }
                Message::End { skipped } => {
                    assembly.end(skipped).await;
                    return Ok(());
                }
                Message::WorkerEnded { status } => {
                    let how = if status < 0 {
                        sys::signal_name(status.saturating_neg())
                    } else {
                        format!("exit code {status}")
                    };
                    return Err(Setback::Crashed(working, how));
                }
                Message::Failed { cause } => return Err(Setback::Other(cause)),
                Message::Deadlocked => return Err(Setback::Deadlocked(working)),
                Message::NotCloned => {
                    return Err(Setback::NoWorker("the system is out of processes, memory or file space"));
                }
                Message::Gone => return Err(Setback::NoWorker("the frozen copy of the kernel was killed")),
            }
        }
    }
}
