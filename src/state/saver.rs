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
use crate::session::{Action, FrozenCopy, SaveOrder, SnapshotChannel, SuspectValue};
use crate::store::{Store, Unit};
use crate::sys;
use crate::types::Loss;

/// A pickler that is silent for this long hangs.
const STALL: Duration = Duration::from_secs(5);
/// Before its first value it may have modules to compile.
const FIRST_WORD: Duration = Duration::from_secs(15);
/// Looking for what millions of objects share is silent for longer, but it is our own code and does end.
const OWN_WORK: Duration = Duration::from_secs(120);
/// How long saves in the background pass over a suspect, although cells may have mended it.
const SUSPECT_REST: Duration = Duration::from_secs(60);
const QUIET: Duration = Duration::from_millis(50);
const MAX_ATTEMPTS: usize = 12;

/// The process that pickles.
pub enum Source {
    Copy(Arc<FrozenCopy>),
    /// With its pid.
    Kernel(u32, Arc<SnapshotChannel>),
}

impl Source {
    fn channel(&self) -> &SnapshotChannel {
        match self {
            Self::Copy(copy) => &copy.channel,
            Self::Kernel(_, channel) => channel,
        }
    }

    fn stop_worker(&self) {
        if let Self::Copy(copy) = self {
            copy.channel.send(Action::Stop, copy.pid, Vec::new());
        }
    }
}

/// A value that has stopped a pickler. It is passed over while its name holds the same object, until it is forgiven.
struct Suspect {
    value: SuspectValue,
    /// It may only have been waiting for a thread, which a copy does not have.
    waited_in_copy: bool,
    since: Instant,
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
    /// The worker has been stopped, as ordered.
    Stopped {
        was_waiting: bool,
    },
    Gone,
}

enum Setback {
    /// Another attempt, without this value, may succeed.
    Value(Suspect),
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
}

impl Saver {
    pub fn order(&self, is_for_copy: bool, options: &StateOptions, only: Option<Vec<String>>) -> SaveOrder {
        let suspects = self.suspects.values().filter(|suspect| is_for_copy || !suspect.waited_in_copy);
        SaveOrder {
            only,
            suspects: suspects.map(|suspect| suspect.value.clone()).collect(),
            max_variable_bytes: options.variable_limit(),
            max_bytes: options.total_limit(),
        }
    }

    /// Gives suspects another try, because a cell has run since. A save in the background is in no hurry to.
    pub fn forgive(&mut self, last_cell_ended: Instant, is_awaited: bool) {
        let rests = |suspect: &Suspect| !is_awaited && suspect.since.elapsed() < SUSPECT_REST;
        self.suspects.retain(|_, suspect| suspect.since > last_cell_ended || rests(suspect));
    }

    /// Whether the kernel itself might save something that was skipped.
    pub fn kernel_may_do_better(&self, skipped: &[Loss]) -> bool {
        skipped.iter().any(|loss| self.suspects.get(&loss.name).is_some_and(|suspect| suspect.waited_in_copy))
    }

    /// The kernel must be sent its [`Self::order`] as a request. A copy gets it from here.
    pub async fn receive(
        &mut self,
        source: &Source,
        options: &StateOptions,
        only: Option<Vec<String>>,
        store: Option<&Arc<Store>>,
    ) -> Result<Received, String> {
        for _ in 0..MAX_ATTEMPTS {
            let order = self.order(matches!(source, Source::Copy(_)), options, only.clone());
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
            source.stop_worker();
            discard_unread(source.channel()).await;
            match setback {
                Setback::Value(suspect) => {
                    tracing::debug!(reason = suspect.value.reason, "saving again without a value");
                    self.suspects.insert(suspect.value.name.clone(), suspect);
                }
                Setback::Other(cause) => return Err(cause),
            }
        }
        Err(format!("more than {MAX_ATTEMPTS} values hang or crash when they are pickled"))
    }

    async fn attempt(&mut self, source: &Source, order: &SaveOrder, assembly: &mut Assembly) -> Result<(), Setback> {
        let broken = |_| Setback::Other("the kernel's snapshot channel is broken".into());
        let mut pickles = source.channel().pickles().await;
        let mut channel = FramedRead::with_capacity(&mut *pickles, FrameCodec, 1 << 20);
        if let Source::Copy(copy) = source {
            copy.channel.send(Action::Save, copy.pid, serde_json::to_vec(order).expect("an order is plain data"));
        }
        let (mut working, mut patience): (Option<(String, u64)>, _) = (None, FIRST_WORD);
        let blame = |working: Option<(String, u64)>, cause: &str, waited_in_copy| match working {
            Some((name, address)) => Setback::Value(Suspect {
                value: SuspectValue { name, address, reason: format!("pickling it {cause}") },
                waited_in_copy,
                since: Instant::now(),
            }),
            None => Setback::Other(format!("the process that saves {cause}")),
        };
        loop {
            let frame = match (timeout(patience, channel.next()).await, source) {
                (Some(Some(frame)), _) => frame.map_err(broken)?,
                (Some(None), _) => return Err(Setback::Other("the kernel is gone".into())),
                (None, Source::Copy(_)) => {
                    source.stop_worker();
                    let report =
                        timeout(STALL, channel.next()).await.flatten().and_then(|frame| frame.ok()?.parse().ok());
                    // One that was computing would do the same in the kernel, where it might be past interrupting.
                    return Err(blame(
                        working,
                        "hangs",
                        matches!(report, Some(Message::Stopped { was_waiting: true })),
                    ));
                }
                // The kernel passes over the value that it is interrupted in, and goes on.
                (None, Source::Kernel(pid, commands)) => match blame(working.take(), "hangs", false) {
                    Setback::Value(suspect) => {
                        self.suspects.insert(suspect.value.name.clone(), suspect);
                        commands.send(Action::Interrupt, *pid, Vec::new());
                        continue;
                    }
                    other => return Err(other),
                },
            };
            patience = STALL;
            match frame.parse().map_err(broken)? {
                Message::Working { name, address } => working = Some((name, address)),
                Message::Alive | Message::Stopped { .. } => {}
                Message::Worked => (working, patience) = (None, OWN_WORK),
                Message::Chunk => assembly.chunk(frame.body, false).await,
                Message::LastChunk => assembly.chunk(frame.body, true).await,
                Message::Unit { members, needs, rank, class_tokens } => {
                    assembly.unit(Unit { members, rank, ..Unit::default() }, needs, &class_tokens).await;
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
                    return Err(blame(working, &format!("crashes Python ({how})"), false));
                }
                Message::Failed { cause } => return Err(Setback::Other(cause)),
                Message::Gone => return Err(Setback::Other("the frozen copy of the kernel was killed".into())),
            }
        }
    }
}

/// Throws away what a worker that was stopped had sent, which may end in the middle of a frame.
async fn discard_unread(channel: &SnapshotChannel) {
    let (mut pickles, mut waste) = (channel.pickles().await, vec![0; 64 << 10]);
    timeout(STALL, async { while let Some(Ok(1..)) = timeout(QUIET, pickles.read(&mut waste)).await {} }).await;
}
