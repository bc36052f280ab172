//! Bounds the memory of frozen copies for the whole host. Past the bound, whoever has the oldest copy ends it.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use tokio::sync::watch;

/// What one provisioner's frozen copies take.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Share {
    pub bytes: u64,
    /// When the oldest that may be ended was taken.
    pub oldest: Option<Instant>,
}

static SHARES: LazyLock<watch::Sender<BTreeMap<u64, Share>>> = LazyLock::new(watch::Sender::default);

/// One provisioner's part in it.
pub struct Budget {
    id: u64,
    limit: u64,
    share: Share,
    all: watch::Receiver<BTreeMap<u64, Share>>,
    must_evict: bool,
}

fn total(shares: &BTreeMap<u64, Share>) -> u64 {
    shares.values().map(|share| share.bytes).fold(0, u64::saturating_add)
}

impl Budget {
    pub fn new(limit: u64) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self { id, limit, share: Share::default(), all: SHARES.subscribe(), must_evict: false }
    }

    pub fn set_share(&mut self, share: Share) {
        if std::mem::replace(&mut self.share, share) == share {
            return;
        }
        // The others are woken only if they may have to begin or to stop evicting.
        SHARES.send_if_modified(|shares| {
            let was_over = total(shares) > self.limit;
            if share == Share::default() {
                shares.remove(&self.id)
            } else {
                shares.insert(self.id, share)
            };
            was_over || total(shares) > self.limit
        });
        self.look();
    }

    fn look(&mut self) {
        let shares = self.all.borrow_and_update();
        let oldest = shares.iter().filter_map(|(&id, share)| Some((share.oldest?, id))).min();
        self.must_evict = total(&shares) > self.limit && oldest.is_some_and(|(_, id)| id == self.id);
    }

    pub fn must_evict(&self) -> bool {
        self.must_evict
    }

    /// Returns when [`Self::must_evict`] may have changed through another provisioner. Cancel safe.
    pub async fn changed(&mut self) {
        if self.share.oldest.is_none() || self.all.changed().await.is_err() {
            return std::future::pending().await;
        }
        self.look();
    }
}

impl Drop for Budget {
    fn drop(&mut self) {
        self.set_share(Share::default());
    }
}
