//! Limits how many interpreters start at once in this process, so that a burst does not time them all out.

use std::sync::LazyLock;

use tokio::sync::{Mutex, watch};

static BOOTING: LazyLock<watch::Sender<usize>> = LazyLock::new(|| watch::Sender::new(0));
/// Only the waiter that holds this lock watches for a free slot, so waiters start in the order that they came.
static QUEUE: Mutex<()> = Mutex::const_new(());

/// Counts as one starting interpreter until it is dropped.
pub struct Permit(());

/// Waits until another interpreter may start. `setting` is the value of `IPYTHON_PROVISIONER_MAX_BOOTS`.
pub async fn enter(setting: Option<&str>) -> Permit {
    static DEFAULT_LIMIT: LazyLock<usize> =
        LazyLock::new(|| (2 * std::thread::available_parallelism().map_or(1, usize::from)).clamp(4, 16));
    let limit = setting.and_then(|text| text.trim().parse().ok()).filter(|&limit| limit > 0).unwrap_or(*DEFAULT_LIMIT);
    let _first = QUEUE.lock().await;
    BOOTING.subscribe().wait_for(|&booting| booting < limit).await.map(drop).expect("the sender is static");
    BOOTING.send_modify(|booting| *booting += 1);
    Permit(())
}

impl Drop for Permit {
    fn drop(&mut self) {
        BOOTING.send_modify(|booting| *booting -= 1);
    }
}
