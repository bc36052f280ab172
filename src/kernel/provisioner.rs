//! The engine's public face. No method waits: each request's answer comes as an [`Event`].

use std::sync::Arc;

use parking_lot::Mutex;

use super::calls::CallId;
use super::desk::{Desk, Shutdown, Stage, State, Status};
use super::driver::Driver;
use super::notebook::Notebook;
use super::options::{CellOptions, Options};
use super::outbox::{Event, Outbox};
use super::request::{Request, RequestId, Work};
use crate::error::Error;
use crate::output::OutputFolder;
use crate::runtime::EagerTask;
use crate::types::Variables;

pub const MAX_CELL_BYTES: usize = 16 << 20;

/// Dropping it kills its kernel.
pub struct Provisioner {
    pub owner: uuid::Uuid,
    pub output_folder: Arc<OutputFolder>,
    notebook: Arc<Mutex<Notebook>>,
    desk: Arc<Desk>,
    driver: Arc<EagerTask>,
}

impl Provisioner {
    /// `doorbell` is called, on any thread, when [`Self::take_events`] has something new. It must not block.
    pub fn new(options: Options, doorbell: impl Fn() + Send + Sync + 'static) -> Self {
        let (desk, orders) = Desk::new(Outbox::new(Box::new(doorbell)));
        if !options.gated {
            desk.gate.cancel();
        }
        let driver = Driver::new(options, desk.clone());
        let (output_folder, notebook) = (driver.output_folder.clone(), driver.notebook.clone());
        let driver = EagerTask::spawn(driver.run(orders));
        Self { owner: uuid::Uuid::new_v4(), output_folder, notebook, desk, driver }
    }

    /// The cells that have ended so far, as nbformat's JSON.
    pub fn notebook(&self) -> Result<String, Error> {
        self.notebook.lock().to_json()
    }

    pub fn take_events(&self) -> Vec<Event> {
        self.desk.outbox.take()
    }

    pub fn status(&self) -> Status {
        self.desk.status()
    }

    /// The host's variables, for the starts that follow. Under Bun and in workers we cannot read them ourselves.
    pub fn set_host_environment(&self, variables: Variables) {
        self.desk.set_host_environment(variables);
    }

    pub fn open_gate(&self) {
        self.desk.gate.cancel();
    }

    /// Gives the stage that the start has reached. Later ones come as events.
    pub fn ensure(&self, id: RequestId) -> Option<Stage> {
        self.desk.join(Some(id))
    }

    pub fn prewarm(&self) {
        self.desk.join(None);
    }

    pub fn execute(&self, id: RequestId, code: String, options: CellOptions) {
        if code.len() > MAX_CELL_BYTES {
            return self.desk.outbox.settle(id, Err(Error::CellTooLarge(code.len())));
        }
        let aborted = options.aborted;
        let request = Request { id, work: Work::Cell { code: code.into(), options }, bounced: false };
        self.at_once(|| self.desk.enqueue(request, aborted));
    }

    /// Only a running kernel's work is done on the caller's thread, since a start spawns and searches the disk.
    fn at_once(&self, prod: impl FnOnce()) {
        if self.status().state == State::Running { self.driver.advance_after(prod) } else { prod() }
    }

    /// Queues any other work behind the cells.
    pub fn request(&self, id: RequestId, work: Work, aborted: bool) {
        if let Work::Invoke { argument, .. } = &work
            && argument.len() > MAX_CELL_BYTES
        {
            let problem = format!("Cannot send {} bytes to the Python kernel: the limit is 16 MiB", argument.len());
            return self.desk.outbox.settle(id, Err(Error::Failed(problem)));
        }
        self.desk.enqueue(Request { id, work, bounced: false }, aborted);
    }

    /// Answers an [`Event::Call`] with JSON, or with an error's message.
    pub fn reply(&self, call: CallId, answer: Result<String, String>) {
        self.at_once(|| self.desk.inbox.push(call, answer));
    }

    pub fn abort(&self, id: RequestId) {
        self.desk.abort(id);
    }

    pub fn kill(&self, id: RequestId) {
        self.desk.end(Some(id), None, false);
    }

    pub fn shutdown(&self, id: RequestId, how: Shutdown) {
        self.desk.end(Some(id), Some(how), false);
    }

    /// A start that is under way is new enough, and is joined.
    pub fn restart(&self, id: RequestId) {
        if self.status().state == State::Running {
            self.desk.end(None, Some(Shutdown { snapshot: true, drain_host_requests: false }), false);
        }
        self.desk.join(Some(id));
    }

    pub fn dispose(&self, id: RequestId, snapshot: bool) {
        self.desk.end(Some(id), Some(Shutdown { snapshot, drain_host_requests: true }), true);
    }

    /// Kills the kernel for good, when nobody is left to hear about it.
    pub fn abandon(&self) {
        self.desk.end(None, None, true);
    }
}

impl Drop for Provisioner {
    fn drop(&mut self) {
        self.abandon();
    }
}
