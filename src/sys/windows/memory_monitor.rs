//! Polls a job's memory, by the rules of `prelude/supervisor/memory.py`.
//!
//! Past the limit it asks the host to stop the cell, and kills only if memory does not then fall. A job's own limit
//! would instead refuse some allocation, in whichever process, and count memory that is committed but never touched.

use std::time::{Duration, Instant};

use super::job::{Job, KILLED};
use super::shared_status::{Mark, SharedStatus};
use crate::types::FromSupervisor;

const GRACE: Duration = Duration::from_secs(2);
const MIN_OVERSHOOT_BYTES: u64 = 256 << 20;
/// In bytes a millisecond. The next poll comes before growth at this rate could reach the limit.
const FASTEST_GROWTH: u64 = 4 << 20;
const MIN_PAUSE_MS: u64 = 10;
const MAX_PAUSE_MS: u64 = 500;

pub struct MemoryMonitor {
    limit: u64,
    due: Instant,
    over_since: Option<Instant>,
    killed: u32,
}

impl MemoryMonitor {
    pub fn new(limit: u64) -> Self {
        Self { limit, due: Instant::now(), over_since: None, killed: 0 }
    }

    /// Returns when it should be called again.
    pub fn check(&mut self, job: &Job, status: &SharedStatus, mut report: impl FnMut(&FromSupervisor)) -> Instant {
        let (now, limit) = (Instant::now(), self.limit);
        if now < self.due {
            return self.due;
        }
        // Read this first: the next cell may begin while we measure, and must not be blamed.
        let (request, kernel) = (status.get(Mark::Begun), status.get(Mark::Kernel) as u32);
        let mut sizes: Vec<_> =
            job.processes().into_iter().map(|process| (process.resident_bytes(), process)).collect();
        let others = || sizes.iter().filter(|(_, process)| process.pid != kernel).map(|(bytes, _)| *bytes);
        // Until the kernel has said which it is, it would be among the others.
        if kernel != 0 {
            status.set(Mark::OthersBytes, others().sum());
            status.set(Mark::LargestOtherBytes, others().max().unwrap_or(0));
        }
        sizes.retain(|(_, process)| process.pid != kernel || status.get(Mark::IsExempt) == 0);
        let used: u64 = sizes.iter().map(|(bytes, _)| bytes).sum();

        self.over_since = (used > limit).then(|| self.over_since.unwrap_or(now));
        if let Some((since, (bytes, largest))) = self.over_since.zip(sizes.iter().max_by_key(|(bytes, _)| bytes)) {
            if request != status.get(Mark::OverLimit) {
                status.set(Mark::OverLimit, request);
                report(&FromSupervisor::OverLimit { request });
            }
            let ceiling = limit + (limit / 2).max(MIN_OVERSHOOT_BYTES);
            if (used > ceiling || now - since > GRACE) && largest.pid != self.killed {
                report(&FromSupervisor::Killing { limit, is_kernel: largest.pid == kernel, pid: largest.pid });
                // The kernel may look before the next poll, and must not count what is gone.
                status.set(Mark::OthersBytes, status.get(Mark::OthersBytes).saturating_sub(*bytes));
                largest.kill(KILLED);
                (self.killed, self.over_since) = (largest.pid, Some(now));
            }
        }
        let pause = (limit.saturating_sub(used) / FASTEST_GROWTH).clamp(MIN_PAUSE_MS, MAX_PAUSE_MS);
        self.due = Instant::now() + Duration::from_millis(pause);
        self.due
    }
}
