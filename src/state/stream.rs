//! Reads what a pickler sends, and keeps track of the value that it is working on.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::StreamExt;
use serde::Deserialize;
use tokio::io::AsyncRead;
use tokio_util::codec::FramedRead;

use super::assembly::{Assembly, Skipped};
use crate::frame::{Frame, FrameCodec};
use crate::process::Exit;
use crate::runtime::clock::timeout;
use crate::store::Unit;

/// A pickler that is silent for this long hangs.
pub const STALL: Duration = Duration::from_secs(5);
/// Before its first value it may have modules to compile.
pub const FIRST_WORD: Duration = Duration::from_secs(15);
/// Looking for what millions of objects share is silent for longer, but it is our own code and does end.
const OWN_WORK: Duration = Duration::from_secs(120);

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Message {
    Working {
        value: Working,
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
        is_partial: bool,
    },
    WorkerEnded {
        status: i32,
    },
    /// Something went wrong that is no one value's fault.
    Failed {
        cause: String,
    },
    GaveWay,
    Deadlocked,
    NotCloned,
    Gone,
}

/// The variable that is being pickled.
#[derive(Clone, Deserialize)]
pub struct Working {
    pub name: String,
    pub address: u64,
    /// The last class in its value that has pickling code of its own, or else the value's type.
    pub kind: String,
}

pub enum Ending {
    Whole,
    /// The snapshot lacks the values that might end the kernel. One that has them follows.
    Partial,
}

/// Why a snapshot did not arrive.
pub enum Setback {
    Stalled,
    /// The supervisor has killed a worker whose threads all waited for each other.
    Deadlocked,
    Crashed(Exit),
    /// The copy has failed, and the kernel itself might not.
    NoWorker(&'static str),
    /// The kernel has stopped, as it was asked to.
    GaveWay,
    Cancelled,
    Broken,
    Other(String),
}

impl Setback {
    /// A phrase, for when no value is to blame.
    pub fn cause(self) -> String {
        match self {
            Self::Stalled => "the process that saves hangs".into(),
            Self::Deadlocked => "the process that saves waits for a thread".into(),
            Self::Crashed(exit) => format!("the process that saves {}", crashes(&exit)),
            Self::NoWorker(cause) => cause.into(),
            Self::GaveWay | Self::Cancelled => "it was cancelled".into(),
            Self::Broken => "the kernel's snapshot channel is broken".into(),
            Self::Other(cause) => cause,
        }
    }
}

/// Completes "pickling it …".
pub fn crashes(exit: &Exit) -> String {
    let how = exit.signal.clone().unwrap_or_else(|| format!("exit code {}", exit.code.unwrap_or_default()));
    format!("crashes Python ({how})")
}

pub struct Stream<R> {
    frames: FramedRead<R, FrameCodec>,
    pub working: Option<Working>,
    /// How long the next frame may take.
    patience: Duration,
}

impl<R: AsyncRead + Unpin> Stream<R> {
    pub fn new(pickles: R) -> Self {
        Self { frames: FramedRead::with_capacity(pickles, FrameCodec, 1 << 20), working: None, patience: FIRST_WORD }
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> Result<Frame, Setback> {
        let frame = timeout(self.patience, self.frames.next()).await.ok_or(Setback::Stalled)?;
        frame.and_then(Result::ok).ok_or(Setback::Broken)
    }

    /// Gives nothing until `assembly` has a snapshot.
    pub async fn take(&mut self, frame: Frame, assembly: &mut Assembly) -> Result<Option<Ending>, Setback> {
        self.patience = STALL;
        match frame.parse().map_err(|_| Setback::Broken)? {
            Message::Working { value } => self.working = Some(value),
            Message::Alive => {}
            Message::Worked => (self.working, self.patience) = (None, OWN_WORK),
            Message::Chunk => assembly.chunk(frame.body, false).await,
            Message::LastChunk => assembly.chunk(frame.body, true).await,
            Message::Unit { members, needs, rank, digests, class_tokens } => {
                assembly.unit(Unit { members, rank, digests, ..Unit::default() }, needs, &class_tokens).await;
            }
            Message::End { skipped, is_partial } => {
                assembly.end(skipped).await;
                self.patience = OWN_WORK;
                return Ok(Some(if is_partial { Ending::Partial } else { Ending::Whole }));
            }
            Message::WorkerEnded { status } => return Err(Setback::Crashed(Exit::from_status(Some(status)))),
            Message::Failed { cause } => return Err(Setback::Other(cause)),
            Message::GaveWay => return Err(Setback::GaveWay),
            Message::Deadlocked => return Err(Setback::Deadlocked),
            Message::NotCloned => {
                return Err(Setback::NoWorker("the system is out of processes, memory or file space"));
            }
            Message::Gone => return Err(Setback::NoWorker("the frozen copy of the kernel was killed")),
        }
        Ok(None)
    }
}
