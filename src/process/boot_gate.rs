//! Limits how many interpreters start at once in this process, so that a burst does not time them all out.

use std::sync::LazyLock;

use tokio::sync::{Mutex, watch};

static BOOTING: LazyLock<watch::Sender<usize>> = LazyLock::new(|| watch::Sender::new(0));
/// Only the first in line watches for room, which keeps the order fair.
static LINE: Mutex<()> = Mutex::const_new(());

/// A place among the starting interpreters, until dropped.
pub struct Permit(());

/// `setting` is the caller's `IPYTHON_PROVISIONER_MAX_BOOTS`.
pub async fn enter(setting: Option<&str>) -> Permit {
    static USUAL: LazyLock<usize> =
        LazyLock::new(|| (2 * std::thread::available_parallelism().map_or(1, usize::from)).clamp(4, 16));
    let width = setting.and_then(|text| text.trim().parse().ok()).filter(|&width| width > 0).unwrap_or(*USUAL);
    let _first = LINE.lock().await;
    let _ = BOOTING.subscribe().wait_for(|&booting| booting < width).await;
    BOOTING.send_modify(|booting| *booting += 1);
    Permit(())
}

impl Drop for Permit {
    fn drop(&mut self) {
        BOOTING.send_modify(|booting| *booting -= 1);
    }
}
