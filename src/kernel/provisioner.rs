//! What the host calls. No method waits: each request's answer comes as an [`Event`].

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tracing::Instrument;

use super::driver::Driver;
use super::files::Handover;
use super::notebook::Notebook;
use super::options::{CellOptions, Options};
use super::queue::{Lifecycle, RequestQueue, Shutdown, Status};
use super::request::{Request, SeedSlot, Work};
use super::start::MAX_CELL_BYTES;
use crate::error::{Code, Error};
use crate::events::{CallId, Event, EventQueue, RequestId, Stage};
use crate::files::Workspace;
use crate::output::OutputFolder;
use crate::placement::ProjectChoice;
use crate::runtime::EagerTask;
use crate::session::{CallReplies, CallReply};
use crate::state::SeedRequest;
use crate::types::Variables;

/// Dropping it kills its kernel.
///
/// It outlives its disposal until JavaScript collects it, which may take long. So what is large belongs to the driver.
pub struct Provisioner {
    pub owner: uuid::Uuid,
    pub events: Arc<EventQueue>,
    pub replies: Arc<CallReplies>,
    pub output_folder: Arc<OutputFolder>,
    pub project: Arc<ProjectChoice>,
    pub files: Arc<Workspace>,
    options: Options,
    seed: SeedSlot,
    notebook: Arc<Mutex<Notebook>>,
    queue: Arc<RequestQueue>,
    driver: Arc<EagerTask>,
}

impl Provisioner {
    /// `notify` is called, on any thread, when [`Self::take_events`] has something new. It must not block.
    pub fn new(options: Options, notify: impl Fn() + Send + Sync + 'static) -> Self {
        let events = Arc::new(EventQueue::new(Box::new(notify)));
        let (queue, commands) = RequestQueue::new(events.clone());
        if !options.gated {
            queue.gate.cancel();
        }
        let owner = uuid::Uuid::new_v4();
        let driver = Driver::new(options.clone(), queue.clone());
        let (replies, output_folder) = (driver.host.replies.clone(), driver.host.output_folder.clone());
        let (seed, notebook) = (driver.seed.clone(), driver.notebook.clone());
        let (project, files) = (driver.project.clone(), driver.files.clone());
        let driver = EagerTask::spawn(
            driver.run(commands).instrument(tracing::info_span!("provisioner", id = %&owner.to_string()[..8])),
        );
        Self { owner, events, replies, output_folder, project, files, options, seed, notebook, queue, driver }
    }

    /// The cells that have ended so far, as nbformat's JSON.
    pub fn notebook(&self) -> Result<String, Error> {
        self.notebook.lock().to_json()
    }

    pub fn take_events(&self) -> Vec<Event> {
        self.events.take()
    }

    pub fn status(&self) -> Status {
        self.queue.status()
    }

    /// The host's variables, for the starts that follow. Under Bun and in workers we cannot read them ourselves.
    pub fn set_host_environment(&self, variables: Variables) {
        self.queue.set_host_environment(variables);
    }

    /// The project's environment that a new provisioner with these options would run in, for a host with these variables.
    pub fn project_environment(&self, variables: &Variables) -> Option<PathBuf> {
        ProjectChoice::default().choose(&self.options.placement, variables, None)
    }

    pub fn open_gate(&self) {
        self.queue.gate.cancel();
    }

    /// Gives the stage that the start has reached. Later ones come as events.
    pub fn ensure(&self, id: RequestId) -> Option<Stage> {
        self.queue.join(Some(id))
    }

    pub fn prewarm(&self) {
        self.queue.join(None);
    }

    pub fn execute(&self, id: RequestId, code: String, options: CellOptions) {
        if code.len() > MAX_CELL_BYTES {
            return self.events.answer(id, Err(Error::CellTooLarge(code.len())));
        }
        let aborted = options.aborted;
        let request = Request { id, work: Work::Cell { code: code.into(), options }, is_retry: false };
        self.at_once(|| self.queue.enqueue(request, aborted));
    }

    /// Lets the driver act on the caller's thread, which saves a wake-up. Not during a start, which would block it.
    fn at_once(&self, hand_over: impl FnOnce()) {
        if self.status().state == Lifecycle::Running { self.driver.advance_after(hand_over) } else { hand_over() }
    }

    /// Queues any other work behind the cells.
    pub fn request(&self, id: RequestId, work: Work, aborted: bool) {
        if let Work::Invoke { argument, .. } = &work
            && argument.len() > MAX_CELL_BYTES
        {
            let problem = format!("Cannot send {} bytes to the Python kernel: the limit is 16 MiB", argument.len());
            return self.events.answer(id, Err(Error::failed(Code::CodeTooLarge, problem)));
        }
        self.queue.enqueue(Request { id, work, is_retry: false }, aborted);
    }

    /// Puts a copy of the state into `slot`, for the provisioner `to`: the present state, or that after the cell `at`.
    pub fn seed(
        &self,
        id: RequestId,
        to: &Self,
        slot: SeedSlot,
        at: Option<u64>,
        reseed: bool,
        files: Option<Handover>,
    ) {
        to.project.follow(&self.project);
        let obstacle = self.options.obstacle_to_forking(&to.options);
        self.request(id, Work::Seed(SeedRequest { at, reseed, obstacle }, files, slot), false);
    }

    /// Has the first start take the state in `slot`.
    pub fn start_from(&self, slot: &SeedSlot) {
        *self.seed.lock() = slot.lock().take();
    }

    /// Answers an [`Event::Call`] with a value, or with an error's message.
    pub fn reply(&self, call: CallId, answer: CallReply) {
        self.at_once(|| self.replies.push(call, answer));
    }

    pub fn abort(&self, id: RequestId) {
        self.queue.abort(id);
    }

    pub fn kill(&self, id: RequestId) {
        self.queue.end(Some(id), None, false);
    }

    pub fn shutdown(&self, id: RequestId, how: Shutdown) {
        self.queue.end(Some(id), Some(how), false);
    }

    /// If a start is under way, it waits for that one instead.
    pub fn restart(&self, id: RequestId) {
        if self.status().state == Lifecycle::Running {
            self.queue.end(None, Some(Shutdown { snapshot: true, drain_host_requests: false, is_final: false }), false);
        }
        self.queue.join(Some(id));
    }

    pub fn dispose(&self, id: RequestId, snapshot: bool) {
        self.queue.end(Some(id), Some(Shutdown { snapshot, drain_host_requests: true, is_final: true }), true);
    }

    /// Kills the kernel for good, when nobody is left to hear about it.
    pub fn abandon(&self) {
        self.queue.end(None, None, true);
    }
}

impl Drop for Provisioner {
    fn drop(&mut self) {
        self.abandon();
    }
}
