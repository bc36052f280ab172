//! Receives a save that the kernel itself makes, which it has to where there is no frozen copy.
//!
//! Invariant: a save that ends early changes no variable, and a kernel is killed for one only if somebody waits for it.
//!
//! The kernel is free again once it has sent its last pickle, before the snapshot is on the disk. It can also be asked to
//! give way, which it does between two pieces of a pickle. An interrupt would be quicker, but could leave an object half
//! changed by its own `__getstate__`, so that is only for a value that hangs.
//!
//! A kernel that ends takes its unsaved variables with it. So before it runs a class's own pickling code for the first
//! time, it sends a **partial** snapshot, without the variables that need such code. That is stored only if the kernel
//! ends before the whole one has come. What can still fail: any other crash loses all since the last snapshot.

use std::collections::HashSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::SetOnce;

use super::assembly::{Assembly, Received};
use super::saver::{Place, Saver};
use super::stream::{Ending, STALL, Setback, Stream, crashes};
use crate::process::Exit;
use crate::runtime::clock::timeout;
use crate::session::{End, SessionEnd, SnapshotChannel};
use crate::store::{Store, Unit};
use crate::types::{Action, Loss};

/// A kernel that is silent for this long has sent all that it is going to.
const QUIET: Duration = Duration::from_millis(50);
/// How many interrupts a value may ignore, one for each [`STALL`], while somebody waits. It may only be slow.
const MAX_INTERRUPTS: u32 = 3;

/// How the kernel's part in a save has ended. The snapshot may still be on its way to the disk.
#[derive(Clone, Copy, PartialEq)]
pub enum Release {
    Free,
    /// It may not know that the save has failed.
    Failed,
    /// A value ignores interrupts, so the kernel must be killed.
    Stuck,
}

/// What the task that receives a save shares with the owner of the session.
pub struct KernelSave {
    channel: Arc<SnapshotChannel>,
    /// Whether somebody waits for the kernel.
    pub is_awaited: AtomicBool,
    crash: OnceLock<Exit>,
    pub release: SetOnce<Release>,
}

impl KernelSave {
    pub fn new(channel: Arc<SnapshotChannel>, is_awaited: bool) -> Arc<Self> {
        Arc::new(Self { channel, is_awaited: is_awaited.into(), crash: OnceLock::new(), release: SetOnce::new() })
    }

    /// Call it once the kernel is gone, and then cancel the save.
    pub fn note_end(&self, left: &SessionEnd) {
        if left.end == End::Died {
            let _ = self.crash.set(left.exit.clone());
        }
    }

    /// Throws away what the kernel has sent, which may end in the middle of a frame.
    async fn drain(&self) {
        let (mut pickles, mut unread) = (self.channel.pickles().await, Vec::with_capacity(64 << 10));
        let drain = async {
            while let Some(Ok(1..)) = timeout(QUIET, pickles.read_buf(&mut unread)).await {
                unread.clear();
            }
        };
        timeout(STALL, drain).await;
    }
}

impl Saver {
    /// The kernel must be sent its [`Self::order`] as a request.
    pub(super) async fn receive_from_kernel(
        &mut self,
        save: &KernelSave,
        max_bytes: u64,
        store: Option<&Arc<Store>>,
    ) -> Result<Received, String> {
        let mut partial = None;
        let (setback, working) = {
            let mut pickles = save.channel.pickles().await;
            let mut stream = Stream::new(&mut *pickles);
            loop {
                let mut assembly = Assembly::new(store.cloned(), max_bytes);
                let ending = self.read_snapshot(save, &mut stream, &mut assembly).await;
                // No write may still be under way when stray chunks are collected.
                assembly.await_writes(0).await;
                match ending {
                    Ok(Ending::Partial) => partial = assembly.finish().ok(),
                    Ok(Ending::Whole) => {
                        self.culprits.ends_in_a_row = 0;
                        let _ = save.release.set(Release::Free);
                        return assembly.finish();
                    }
                    Err(setback) => break (setback, stream.working),
                }
            }
        };
        let (release, effect) = match setback {
            Setback::GaveWay => {
                self.cancelled.cancel();
                (Release::Free, None)
            }
            Setback::Stalled if working.is_some() => (Release::Stuck, Some("hangs".into())),
            _ => {
                save.drain().await;
                if matches!(setback, Setback::Broken) {
                    // The channel closes before it is known how the kernel has ended.
                    timeout(STALL, self.cancelled.cancelled()).await;
                }
                (Release::Failed, save.crash.get().map(crashes))
            }
        };
        let _ = save.release.set(release);
        let Some(effect) = effect else { return Err(setback.cause()) };
        self.culprits.ends_in_a_row += 1;
        if let Some(value) = working {
            let is_untried = partial.iter().flat_map(|it| &it.manifest.skipped).any(|loss| loss.name == value.name);
            self.culprits.note(value, &effect, is_untried || release == Release::Stuck);
        }
        let rescued = partial.zip(store).and_then(|(it, store)| rescue(it, self.culprits.unreported.as_ref(), store));
        rescued.ok_or_else(|| setback.cause())
    }

    async fn read_snapshot(
        &mut self,
        save: &KernelSave,
        stream: &mut Stream<impl AsyncRead + Unpin>,
        assembly: &mut Assembly,
    ) -> Result<Ending, Setback> {
        let mut interrupts = 0;
        loop {
            // What a kernel sent before it died is still read, since that names the culprit.
            let abandoned = async {
                self.cancelled.cancelled().await;
                tokio::time::sleep(QUIET).await;
            };
            let frame = tokio::select! {
                biased;
                frame = stream.next() => frame,
                () = abandoned => Err(Setback::Cancelled),
            };
            let may_go_on = interrupts < MAX_INTERRUPTS || !save.is_awaited.load(Relaxed);
            // The kernel passes over the value that it is interrupted in, and goes on.
            if let (Err(Setback::Stalled), Some(value), true) = (&frame, &stream.working, may_go_on) {
                self.suspect(value.clone(), "hangs", Place::Kernel);
                save.channel.send(Action::Interrupt, 0, Vec::new());
                interrupts += 1;
                continue;
            }
            interrupts = 0;
            if let Some(ending) = stream.take(frame?, assembly).await? {
                return Ok(ending);
            }
        }
    }
}

/// A partial snapshot is not worth having if it would cost a variable that the last one has, other than the culprit.
fn rescue(mut partial: Received, culprit: Option<&Loss>, store: &Store) -> Option<Received> {
    let latest = store.latest();
    let was_saved: HashSet<_> = latest.iter().flat_map(|it| it.live_units()).flat_map(Unit::names).collect();
    for loss in &mut partial.manifest.skipped {
        match culprit {
            Some(culprit) if culprit.name == loss.name => loss.reason.clone_from(&culprit.reason),
            _ if was_saved.contains(&loss.name) => return None,
            _ => {}
        }
    }
    Some(partial)
}
