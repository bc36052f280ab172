//! The engine against a real Python, with no Node.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::*;
use crate::events::{CellResult, Event, EventQueue, Reply, RequestId};
use crate::placement::PlacementOptions;
use crate::session::Listeners;
use crate::types::CellStatus;

struct Host {
    provisioner: Provisioner,
    notified: mpsc::Receiver<()>,
    _folder: tempfile::TempDir,
}

impl Host {
    fn new() -> Self {
        Self::panicking_when(|| false)
    }

    /// `hook` is asked in the driver, whenever that notifies the host.
    fn panicking_when(hook: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let placement = PlacementOptions { cwd: folder.path().into(), ..PlacementOptions::default() };
        let options = Options { placement, temp_dir: folder.path().into(), ..Options::default() };
        let (notify, notified) = mpsc::channel();
        let provisioner = Provisioner::new(options, move || {
            let panics = hook();
            let _ = notify.send(());
            assert!(!panics, "planted");
        });
        provisioner.set_host_environment(std::env::vars().collect());
        Self { provisioner, notified, _folder: folder }
    }

    fn send(&self, id: RequestId, code: &str) {
        let listeners = Listeners { streams: true, ..Listeners::default() };
        self.provisioner.execute(id, code.into(), CellOptions { listeners, ..CellOptions::default() });
    }

    fn next_events(&self) -> Vec<Event> {
        self.notified.recv_timeout(Duration::from_secs(60)).expect("the engine answers");
        self.provisioner.take_events()
    }

    /// The next `count` results. Every other event goes to `listener`.
    fn results(&self, count: usize, mut listener: impl FnMut(Event)) -> Vec<(RequestId, CellResult)> {
        let mut results = Vec::new();
        while results.len() < count {
            for event in self.next_events() {
                match event {
                    Event::Resolved { id, value: Reply::Cell(cell) } => results.push((id, *cell)),
                    Event::Rejected { error, .. } => panic!("{error:?}"),
                    other => listener(other),
                }
            }
        }
        results
    }

    fn run(&self, code: &str) -> CellResult {
        self.send(0, code);
        self.results(1, drop).remove(0).1
    }
}

#[test]
fn cells_share_one_start_and_run_in_call_order() {
    let host = Host::new();
    for (id, code) in (1..).zip(["log = []", "log.append(1)", "log.append(2)", "log"]) {
        host.send(id, code);
    }
    let results = host.results(4, drop);
    let order: Vec<_> = results.iter().map(|(id, cell)| (*id, cell.execution_count)).collect();
    assert_eq!(order, [(1, 1), (2, 2), (3, 3), (4, 4)]);
    assert_eq!(results[3].1.result.as_deref(), Some("[1, 2]"));
    assert_eq!(host.provisioner.status().generation, 1);
}

#[test]
fn an_aborted_cell_keeps_its_output_and_the_variables() {
    let host = Host::new();
    host.send(1, "kept = 7\nprint('go', end='')\nwhile True: pass");
    let abort_on_output = |event| {
        if matches!(event, Event::Stream { .. }) {
            host.provisioner.abort(1);
        }
    };
    let (_, cell) = host.results(1, abort_on_output).remove(0);
    assert_eq!((cell.status, cell.stdout.as_str(), cell.still_running), (CellStatus::Aborted, "go", false));
    assert_eq!(host.run("kept").result.as_deref(), Some("7"));
}

#[test]
fn a_death_is_reported_by_its_cell_and_once_by_the_replacement() {
    let host = Host::new();
    host.run("import os");
    let death = host.run("os._exit(3)");
    assert_eq!((death.status, death.kernel_exit.unwrap().code), (CellStatus::Error, Some(3)));
    assert_eq!(host.run("1").restart.unwrap().lost[0].name, "os");
    assert!(host.run("1").restart.is_none());
}

/// Its driver panics at the next notification after the flag has been set.
fn host_that_panics() -> (Host, Arc<AtomicBool>) {
    let armed = Arc::new(AtomicBool::new(false));
    let flag = armed.clone();
    (Host::panicking_when(move || flag.swap(false, Ordering::SeqCst)), armed)
}

#[test]
fn a_panic_during_a_cell_ends_that_kernel_and_no_more() {
    let (host, armed) = host_that_panics();
    host.run("kept = 7");
    armed.store(true, Ordering::SeqCst);
    host.send(1, "print('go', end='')\nwhile True: pass");
    let error = host.results(1, drop).remove(0).1.error.unwrap();
    assert_eq!(error.evalue, "The Python kernel was killed, because of a bug in ipython-provisioner (planted)");
    assert_eq!(host.run("1").restart.unwrap().lost[0].name, "kept");
}

#[test]
fn a_panic_during_a_start_rejects_those_who_wait() {
    let (host, armed) = host_that_panics();
    armed.store(true, Ordering::SeqCst);
    host.send(1, "1");
    let refusal = std::iter::repeat_with(|| host.next_events()).flatten().find_map(|event| match event {
        Event::Rejected { id: 1, error, .. } => Some(error.message),
        _ => None,
    });
    assert_eq!(refusal.unwrap(), "The Python kernel was lost to a bug in ipython-provisioner (planted)");
    assert_eq!(host.run("6 * 7").result.as_deref(), Some("42"));
}

#[test]
fn an_argument_too_large_for_a_frame_is_refused() {
    let host = Host::new();
    let argument = " ".repeat(70 << 20);
    host.provisioner.request(
        1,
        Work::Invoke { function: "any".into(), argument, effect: super::Effect::Changes(Vec::new()) },
        false,
    );
    assert!(matches!(&host.next_events()[..], [Event::Rejected { error, .. }] if error.message.ends_with("16 MiB")));
}

#[test]
fn a_start_that_nobody_waits_for_is_cancelled() {
    // Behind a closed gate, so that the start cannot finish first.
    let provisioner = Provisioner::new(Options { gated: true, ..Options::default() }, || {});
    provisioner.ensure(1);
    provisioner.ensure(2);
    provisioner.abort(1);
    assert_eq!(provisioner.status().state, Lifecycle::Provisioning);
    provisioner.abort(2);
    assert_eq!(provisioner.status().state, Lifecycle::Shutdown);
}

#[test]
fn an_end_just_before_the_driver_waits_still_wakes_it() {
    use futures_util::FutureExt;

    let (queue, _commands) = queue::RequestQueue::new(Arc::new(EventQueue::new(Box::new(|| ()))));
    queue.join(None);
    assert!(queue.changed().now_or_never().is_none());
    queue.end(Some(1), Some(super::Shutdown { snapshot: false, drain_host_requests: false, is_final: true }), true);
    assert!(queue.changed().now_or_never().is_some());
}
