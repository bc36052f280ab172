//! Runs random scripts against a model of the script's process, the host and the journal, and crashes them at
//! every commit boundary.

use std::collections::{HashMap, VecDeque};

use proptest::prelude::*;

use super::{Action, Event, History, Machine, Verdict};
use crate::code_mode::catalogue::{Catalogue, Tool};
use crate::code_mode::record::{Call, CallId, CallResult, Kind, Record, Start, StoreChanges};

const CALLEES: [(Kind, &str); 3] = [(Kind::Tool, "safe"), (Kind::Tool, "unsafe"), (Kind::Global, "global")];
const MAX_CALLS: usize = 12;

/// SplitMix64.
#[derive(Clone)]
struct Rng(u64);

impl Rng {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }
}

/// How a script departs from its first run, in the turn after so many results.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Divergence {
    OtherArguments,
    OneCallMore,
    EarlyEnd,
}

/// A random script. Its next step depends on every result so far, on their times, and on their order.
struct Script {
    rng: Rng,
    divergence: Option<(usize, Divergence)>,
    turns: usize,
    calls: usize,
}

impl Script {
    fn turn(&mut self, result: Option<&CallResult>) -> Vec<Event> {
        for byte in format!("{result:?}").bytes() {
            self.rng = Rng(self.rng.below(usize::MAX) as u64 ^ u64::from(byte));
        }
        let divergence = self.divergence.filter(|&(turn, _)| turn == self.turns).map(|(_, how)| how);
        let wanted = (self.rng.below(3) + usize::from(self.turns == 0)).min(MAX_CALLS.saturating_sub(self.calls));
        let is_done = self.calls + wanted == self.turns || (self.turns > 3 && self.rng.below(12) == 0);
        let mut events = Vec::new();
        for _ in 0..wanted + usize::from(divergence == Some(Divergence::OneCallMore)) {
            let (kind, name) = CALLEES[self.rng.below(CALLEES.len())];
            let args = self.rng.below(1000) + 1000 * usize::from(divergence == Some(Divergence::OtherArguments));
            events.push(Event::Issued { kind, name: name.into(), args: Some(args.to_string()) });
        }
        (self.calls, self.turns) = (self.calls + events.len(), self.turns + 1);
        let ends = is_done || divergence == Some(Divergence::EarlyEnd);
        events.push(if ends { Event::Ended(Ok(StoreChanges::new())) } else { Event::Idle { is_stuck: false } });
        events
    }
}

/// The state that survives a crash of the host.
#[derive(Clone)]
struct World {
    seed: u64,
    rng: Rng,
    journal: Vec<Record>,
    /// How much of the journal would outlast a loss of power too.
    synced: usize,
    launches: HashMap<CallId, usize>,
    clock: u64,
}

impl World {
    fn new(seed: u64) -> Self {
        Self { seed, rng: Rng(!seed), journal: Vec::new(), synced: 0, launches: HashMap::new(), clock: 0 }
    }

    fn results(&self) -> Vec<&CallResult> {
        self.journal
            .iter()
            .filter_map(|record| if let Record::Result(result) = record { Some(result) } else { None })
            .collect()
    }

    fn counts(&self) -> Vec<(usize, usize)> {
        let count =
            |record: &Record| if let Record::Count { after, calls } = record { Some((*after, *calls)) } else { None };
        self.journal.iter().filter_map(count).collect()
    }

    fn launch(&mut self, call: &Call) {
        let place = self.journal.iter().position(|record| matches!(record, Record::Call(known) if known == call));
        assert!(place.is_some(), "launched before it was committed");
        assert!(self.counts().iter().any(|&(_, calls)| calls >= call.id), "launched before its count was committed");
        assert!(self.results().iter().all(|result| result.id != call.id), "a finished call ran again");
        let launches = self.launches.entry(call.id).or_default();
        *launches += 1;
        assert!(
            call.name != "unsafe" || (*launches == 1 && place < Some(self.synced)),
            "an unsafe call could run twice"
        );
    }

    /// Runs one attempt, and returns `None` if it crashes, which it does after `boundaries_left` boundaries. Each
    /// commit has two: before it is stored, and before the machine learns so.
    fn attempt(&mut self, mut boundaries_left: usize, divergence: Option<(usize, Divergence)>) -> Option<Verdict> {
        let tool = |name: &str| Tool { name: name.into(), safe: name == "safe", ..Tool::default() };
        let catalogue = Catalogue { tools: vec![tool("safe"), tool("unsafe")], ..Catalogue::default() };
        let history = History::read(self.journal.clone()).unwrap();
        let mut machine = Machine::new(&Start { catalogue, ..Start::default() }, history, self.clock, []);
        let mut script = Script { rng: Rng(self.seed), divergence, turns: 0, calls: 0 };
        let mut from_script = VecDeque::from(script.turn(None));
        let (mut running, mut commit, mut delivered) = (Vec::new(), None, 0);
        let mut has_ended = matches!(from_script.back(), Some(Event::Ended(_)));
        for _ in 0..100_000 {
            for action in machine.decide() {
                match action {
                    Action::Commit { records, has_unsafe_call } => {
                        assert!(commit.replace((records, has_unsafe_call)).is_none())
                    }
                    Action::Launch(call) => {
                        assert!(!has_ended, "launched after the script had ended");
                        self.launch(&call);
                        running.push(call.id);
                    }
                    Action::Deliver(result) => {
                        assert_eq!(
                            self.results().get(delivered),
                            Some(&&result),
                            "delivered out of the recorded order"
                        );
                        delivered += 1;
                        if !has_ended {
                            from_script.extend(script.turn(Some(&result)));
                            has_ended = matches!(from_script.back(), Some(Event::Ended(_)));
                        }
                    }
                    Action::Halt => running.clear(),
                    Action::Conclude(verdict) => return Some(verdict),
                }
            }
            for _ in 0..=self.rng.below(3) {
                match self.rng.below(3) {
                    0 => from_script.pop_front().into_iter().for_each(|event| machine.handle(event)),
                    1 if !running.is_empty() => {
                        // The system's clock may go back.
                        self.clock = (self.clock + 10).saturating_sub(self.rng.below(15) as u64);
                        let id = running.swap_remove(self.rng.below(running.len()));
                        let value = Some(self.rng.below(1000).to_string());
                        machine.handle(Event::Finished(CallResult {
                            id,
                            at: self.clock,
                            value,
                            ..CallResult::default()
                        }));
                    }
                    _ => {
                        let Some((records, is_synced)) = commit.take() else { continue };
                        boundaries_left = boundaries_left.checked_sub(1)?;
                        self.journal.extend(records);
                        self.synced = if is_synced { self.journal.len() } else { self.synced };
                        boundaries_left = boundaries_left.checked_sub(1)?;
                        machine.handle(Event::Committed);
                        // The driver asks for a decision after each commit.
                        break;
                    }
                }
            }
        }
        panic!("the run is wedged");
    }
}

/// The world after a crash at each boundary of the script's first attempt.
fn crashes(seed: u64) -> impl Iterator<Item = World> {
    (0..).map_while(move |boundary| {
        let mut world = World::new(seed);
        world.attempt(boundary, None).is_none().then_some(world)
    })
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 96, ..crate::seeded() })]

    #[test]
    fn a_script_that_crashes_anywhere_ends_well_and_repeats_nothing(seed: u64) {
        for mut world in crashes(seed) {
            if world.rng.below(2) == 0 {
                // A loss of power.
                world.journal.truncate(world.synced);
                let known = world.journal.iter().filter(|record| matches!(record, Record::Call(_))).count();
                world.launches.retain(|&id, _| id <= known);
            }
            let second_crash = world.rng.below(8);
            let verdict = world.attempt(second_crash, None).or_else(|| world.attempt(usize::MAX, None));
            prop_assert_eq!(verdict, Some(Ok(StoreChanges::new())));
            prop_assert!(world.results().is_sorted_by_key(|result| result.at));
            prop_assert!(world.counts().iter().enumerate().all(|(index, &(after, _))| index == after));
        }
    }

    #[test]
    fn a_replay_that_diverges_launches_nothing_and_writes_nothing(seed: u64) {
        for mut world in crashes(seed) {
            let counts = world.counts();
            let Some(&(turn, calls)) = counts.get(world.rng.below(counts.len().max(1))) else { continue };
            let made_calls = turn == 0 || calls > counts[turn - 1].1;
            let divergences = [Divergence::OneCallMore, Divergence::EarlyEnd].into_iter().chain(made_calls.then_some(Divergence::OtherArguments));
            for divergence in divergences {
                let mut replayed = world.clone();
                let failure = replayed.attempt(usize::MAX, Some((turn, divergence))).unwrap().unwrap_err();
                prop_assert!(failure.message.starts_with("The script took a different path"), "{divergence:?}: {failure:?}");
                prop_assert_eq!((&replayed.launches, replayed.journal.len()), (&world.launches, world.journal.len()));
            }
        }
    }
}
