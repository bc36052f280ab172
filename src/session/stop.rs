//! When to interrupt a cell, when to stop waiting for it, and when to kill it. It does no I/O.

use std::time::Duration;

use super::active::Limits;
use crate::runtime::clock::Moment;

/// How long an abort waits for the cell when it may not kill. The caller is promised an answer within a second.
const ABORT_WAIT: Duration = Duration::from_millis(950);
const REPEAT: Duration = Duration::from_millis(500);
const KILL_AFTER_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a request waits behind a cell that will not stop.
const BUSY_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StopReason {
    Abort,
    Deadline,
    Memory,
    /// The kernel had more processes than this.
    Processes(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Interrupt,
    GiveUp,
    Kill,
}

/// Why a request is not to blame for the time that passes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pause {
    /// It waits for the host's reply. That is no excuse for ignoring an interrupt.
    HostCall,
    /// The host is not reading, so the request cannot write, and its answer would not be seen.
    HostBlocked,
}

#[derive(Clone, Copy)]
enum StopPhase {
    Running { deadline: Option<Moment> },
    Stopping { reason: StopReason, next_interrupt: Option<Moment>, repeat: Option<Duration>, end: (Moment, Step) },
}

pub struct StopPolicy {
    kill_after: Option<Duration>,
    phase: StopPhase,
    paused_since: Option<Moment>,
}

impl StopPolicy {
    pub fn new(limits: &Limits, now: Moment) -> Self {
        let deadline = limits.deadline_ms().map(|ms| now + Duration::from_millis(ms));
        let kill_after = limits.kill_after_ms.map(Duration::from_millis);
        Self { kill_after, phase: StopPhase::Running { deadline }, paused_since: None }
    }

    /// The policy of a request that finds an earlier cell still running.
    pub fn behind_stuck_cell(now: Moment) -> Self {
        let (next_interrupt, end) = (Some(now), (now + BUSY_WAIT, Step::GiveUp));
        let phase = StopPhase::Stopping { reason: StopReason::Abort, next_interrupt, repeat: Some(REPEAT), end };
        Self { kill_after: None, phase, paused_since: None }
    }

    /// The policy of an internal request that should take no time. A cell's task may be hogging the kernel.
    pub fn without_interrupts(now: Moment) -> Self {
        Self::giving_up_at(now + BUSY_WAIT)
    }

    pub fn giving_up_at(moment: Moment) -> Self {
        let end = (moment, Step::GiveUp);
        let phase = StopPhase::Stopping { reason: StopReason::Abort, next_interrupt: None, repeat: None, end };
        Self { kill_after: None, phase, paused_since: None }
    }

    pub fn reason(&self) -> Option<StopReason> {
        match self.phase {
            StopPhase::Stopping { reason, .. } => Some(reason),
            StopPhase::Running { .. } => None,
        }
    }

    /// Stops the clock, or lets it run on.
    pub fn set_paused(&mut self, pause: Option<Pause>, now: Moment) {
        if let Some(paused_for) = self.paused_since.take().map(|since| now - since) {
            match &mut self.phase {
                StopPhase::Running { deadline } => *deadline = deadline.map(|at| at + paused_for),
                StopPhase::Stopping { next_interrupt, end, .. } => {
                    (*next_interrupt, end.0) = (next_interrupt.map(|at| at + paused_for), end.0 + paused_for);
                }
            }
        }
        let applies = pause.is_some_and(|pause| pause == Pause::HostBlocked || self.reason().is_none());
        // What is already due is done first, or pauses that follow each other closely would put it off for good.
        self.paused_since = (applies && self.due().is_none_or(|due| now < due)).then_some(now);
    }

    /// The first reason wins: a deadline that passes during an abort must not relabel the result.
    pub fn stop(&mut self, reason: StopReason, now: Moment) {
        if self.reason().is_some() {
            return;
        }
        let kill_after = self.kill_after.or((reason != StopReason::Abort).then_some(KILL_AFTER_TIMEOUT));
        // Without a kill to come, a second interrupt would only cut the cell's `finally` blocks short.
        let repeat = kill_after.map(|wait| REPEAT.min(wait / 2).max(Duration::from_millis(10)));
        let end = kill_after.map_or((now + ABORT_WAIT, Step::GiveUp), |wait| (now + wait, Step::Kill));
        (self.phase, self.paused_since) =
            (StopPhase::Stopping { reason, next_interrupt: Some(now), repeat, end }, None);
    }

    /// For a shutdown: stops the cell, and gives up on it soon whatever its own limits say.
    pub fn hurry(&mut self, now: Moment) {
        self.stop(StopReason::Abort, now);
        if let StopPhase::Stopping { end, .. } = &mut self.phase
            && end.0 > now + ABORT_WAIT
        {
            *end = (now + ABORT_WAIT, Step::GiveUp);
        }
    }

    /// When [`Self::step`] will next have something to do.
    pub fn due(&self) -> Option<Moment> {
        match self.phase {
            _ if self.paused_since.is_some() => None,
            StopPhase::Running { deadline } => deadline,
            StopPhase::Stopping { next_interrupt, end: (end, _), .. } => {
                Some(next_interrupt.map_or(end, |at| at.min(end)))
            }
        }
    }

    pub fn step(&mut self, now: Moment) -> Option<Step> {
        if self.due().is_none_or(|due| now < due) {
            return None;
        }
        // In the running phase, the only thing that can be due is the timeout.
        self.stop(StopReason::Deadline, now);
        let StopPhase::Stopping { next_interrupt, repeat, end: (end, last_step), .. } = &mut self.phase else {
            return None;
        };
        if now >= *end {
            return Some(*last_step);
        }
        *next_interrupt = repeat.map(|repeat| now + repeat);
        Some(Step::Interrupt)
    }
}

#[cfg(test)]
mod tests {
    use super::Step::{GiveUp, Interrupt, Kill};
    use super::*;

    fn limits(timeout_ms: Option<u64>, kill_after_ms: Option<u64>) -> Limits {
        Limits { timeout_ms, kill_after_ms, ..Limits::default() }
    }

    /// Every step for a cell that never stops, with its time in milliseconds.
    fn steps_of(mut policy: StopPolicy, start: Moment) -> Vec<(u128, Step)> {
        let mut steps = Vec::new();
        while let Some(due) = policy.due().filter(|_| matches!(steps.last(), None | Some((_, Interrupt)))) {
            steps.push(((due - start).as_millis(), policy.step(due).unwrap()));
        }
        steps
    }

    fn aborted(limits: Limits) -> Vec<(u128, Step)> {
        let now = Moment::now();
        let mut policy = StopPolicy::new(&limits, now);
        policy.stop(StopReason::Abort, now);
        steps_of(policy, now)
    }

    #[test]
    fn an_abort_interrupts_once_and_gives_up_within_a_second() {
        assert_eq!(aborted(limits(Some(100), None)), [(0, Interrupt), (950, GiveUp)]);
    }

    #[test]
    fn escalation_repeats_the_interrupt_and_then_kills() {
        let expected = [(0, Interrupt), (500, Interrupt), (1000, Interrupt), (1200, Kill)];
        assert_eq!(aborted(limits(None, Some(1200))), expected);
    }

    #[test]
    fn a_timeout_kills_five_seconds_after_its_first_interrupt() {
        let now = Moment::now();
        let steps = steps_of(StopPolicy::new(&limits(Some(100), None), now), now);
        assert_eq!((steps[0], steps[steps.len() - 1]), ((100, Interrupt), (5100, Kill)));
    }

    #[test]
    fn the_clock_stands_still_while_paused() {
        let now = Moment::now();
        let mut policy = StopPolicy::new(&limits(Some(100), None), now);
        policy.set_paused(Some(Pause::HostCall), now + Duration::from_millis(30));
        assert_eq!(policy.due(), None);
        policy.set_paused(None, now + Duration::from_millis(1000));
        assert_eq!(steps_of(policy, now)[0], (1070, Interrupt));
    }

    #[test]
    fn only_a_blocked_host_puts_off_a_kill() {
        for (pause, killed_at) in [(Pause::HostCall, 300), (Pause::HostBlocked, 500)] {
            let now = Moment::now();
            let mut policy = StopPolicy::new(&limits(None, Some(300)), now);
            policy.stop(StopReason::Abort, now);
            assert_eq!(policy.step(now), Some(Interrupt));
            policy.set_paused(Some(pause), now);
            policy.set_paused(None, now + Duration::from_millis(200));
            assert_eq!(steps_of(policy, now).pop(), Some((killed_at, Kill)));
        }
    }

    #[test]
    fn a_timeout_of_zero_is_none() {
        assert_eq!(StopPolicy::new(&limits(Some(0), None), Moment::now()).due(), None);
    }

    #[test]
    fn a_request_behind_a_stuck_cell_interrupts_ten_times_and_gives_up() {
        let now = Moment::now();
        let steps = steps_of(StopPolicy::behind_stuck_cell(now), now);
        assert_eq!((steps.len(), steps[10]), (11, (5000, GiveUp)));
    }
}
