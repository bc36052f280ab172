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
    // Counting CPUs reads cgroup files, so it is done once.
    static CPUS: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    let limit = limit(setting, *CPUS);
    let _first = QUEUE.lock().await;
    BOOTING.subscribe().wait_for(|&booting| booting < limit).await.map(drop).expect("the sender is static");
    BOOTING.send_modify(|booting| *booting += 1);
    Permit(())
}

/// How many interpreters may be starting at once.
fn limit(setting: Option<&str>, cpus: usize) -> usize {
    setting.and_then(|text| text.trim().parse().ok()).filter(|&limit| limit > 0).unwrap_or((2 * cpus).clamp(4, 16))
}

impl Drop for Permit {
    fn drop(&mut self) {
        BOOTING.send_modify(|booting| *booting -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::limit;

    #[test]
    fn the_default_is_twice_the_cpus_from_4_to_16() {
        assert_eq!([1, 2, 3, 8, 64].map(|cpus| limit(None, cpus)), [4, 4, 6, 16, 16]);
    }

    #[test]
    fn only_a_positive_number_overrides_the_default() {
        assert_eq!(["1", " 40 ", "0", "-2", "", "many"].map(|text| limit(Some(text), 3)), [1, 40, 6, 6, 6, 6]);
    }
}
