//! The napi layer: conversions, and nothing else. Options come in as JSON text; events go out as plain objects.

pub mod code_mode;
pub mod doctor;
pub mod files;
pub mod log;
pub mod report;
pub mod requirements;
pub mod stores;
pub mod temp_folder;

use std::cell::RefCell;
use std::io::Cursor;
use std::sync::{Arc, Weak};

use napi::bindgen_prelude::{Buffer, Function, Uint8Array, Unknown};
use napi::threadsafe_function::ThreadsafeFunctionCallMode;
use napi::{Env, JsValue, Result};
use napi_derive::napi;
use serde::de::DeserializeOwned;

use crate::error::Error;
use crate::kernel::{Handover, Lifecycle, Provisioner, SeedSlot, Shutdown, Work};
use crate::state::Target;
use crate::types::Variables;

/// The loader refuses an addon whose version is not its own.
#[napi]
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

thread_local! {
    /// The provisioners of this thread's JavaScript environment, once its cleanup hook is in place.
    static PROVISIONERS: RefCell<Option<Vec<Weak<Provisioner>>>> = const { RefCell::new(None) };
}

/// Sees to it that terminating a worker ends that worker's kernels.
fn end_with_environment(env: &Env, provisioner: &Arc<Provisioner>) -> Result<()> {
    PROVISIONERS.with_borrow_mut(|known| {
        if known.is_none() {
            env.add_env_cleanup_hook((), |()| {
                PROVISIONERS.take().iter().flatten().filter_map(Weak::upgrade).for_each(|each| each.abandon());
            })?;
        }
        let known = known.get_or_insert_default();
        known.retain(|each| each.strong_count() > 0);
        known.push(Arc::downgrade(provisioner));
        Ok(())
    })
}

/// An error to throw that has a `code`, for the calls that answer at once rather than by an event.
fn coded(env: &Env, error: Error) -> napi::Error {
    let make = || {
        let mut object = env.create_error(napi::Error::from_reason(error.to_string()))?;
        object.set("code", env.to_js_value(&error.code())?)?;
        Ok(napi::Error::from(object.to_unknown()))
    };
    make().unwrap_or_else(|failure| failure)
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    Ok(serde_json::from_str(json)?)
}

fn parse_variables(json: &str) -> Result<Variables> {
    Ok(crate::sys::read_variables(&mut serde_json::Deserializer::from_str(json))?)
}

/// Holds a state between two provisioners.
#[napi]
#[derive(Default)]
pub struct NativeSeed(SeedSlot);

#[napi]
impl NativeSeed {
    #[napi(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends the process or removes the folder of a state that was never used.
    #[napi(catch_unwind)]
    pub fn discard(&self) {
        self.0.lock().take();
    }
}

#[napi]
pub struct NativeProvisioner(Arc<Provisioner>);

#[napi]
impl NativeProvisioner {
    /// `notify` does not keep the host alive.
    #[napi(constructor, catch_unwind)]
    pub fn new(env: &Env, options: String, notify: Function<'_, (), ()>) -> Result<Self> {
        let notify = notify.build_threadsafe_function::<()>().weak::<true>().build()?;
        let call = move || _ = notify.call((), ThreadsafeFunctionCallMode::NonBlocking);
        let provisioner = Arc::new(Provisioner::new(parse(&options)?, call));
        end_with_environment(env, &provisioner)?;
        Ok(Self(provisioner))
    }

    /// An array of events, or its JSON. Parsing is the faster way to make objects, and the slower for long strings.
    #[napi(catch_unwind)]
    pub fn take_events<'env>(&self, env: &'env Env) -> Result<Unknown<'env>> {
        let events = self.0.take_events();
        let mut json = Cursor::new([0; 4096]);
        match serde_json::to_writer(&mut json, &events) {
            Ok(()) => env.to_js_value(&String::from_utf8_lossy(&json.get_ref()[..json.position() as usize])),
            Err(_) => env.to_js_value(&events),
        }
    }

    #[napi(catch_unwind)]
    pub fn status<'env>(&self, env: &'env Env) -> Result<Unknown<'env>> {
        env.to_js_value(&self.0.status())
    }

    #[napi(catch_unwind)]
    pub fn is_running(&self) -> bool {
        self.0.status().state == Lifecycle::Running
    }

    #[napi(catch_unwind)]
    pub fn owner(&self) -> String {
        self.0.owner.to_string()
    }

    #[napi(catch_unwind)]
    pub fn notebook(&self, env: &Env) -> Result<String> {
        self.0.notebook().map_err(|error| coded(env, error))
    }

    #[napi(catch_unwind)]
    pub fn set_host_environment(&self, variables: String) -> Result<()> {
        self.0.set_host_environment(parse_variables(&variables)?);
        Ok(())
    }

    /// The project's environment that a new provisioner with these options would run in. Nothing of it is run.
    #[napi(catch_unwind)]
    pub fn project_environment(&self, variables: String) -> Result<Option<String>> {
        Ok(self.0.project_environment(&parse_variables(&variables)?).map(|prefix| prefix.to_string_lossy().into()))
    }

    /// Has the first start use the project's environment only if `predecessor` did, and then the same one.
    #[napi(catch_unwind)]
    pub fn follow(&self, predecessor: &NativeProvisioner) {
        self.0.project.follow(&predecessor.0.project);
    }

    #[napi(catch_unwind)]
    pub fn open_gate(&self) {
        self.0.open_gate();
    }

    /// Gives the stage that the start has reached, if any.
    #[napi(catch_unwind)]
    pub fn ensure<'env>(&self, env: &'env Env, id: u32) -> Result<Unknown<'env>> {
        env.to_js_value(&self.0.ensure(id))
    }

    #[napi(catch_unwind)]
    pub fn prewarm(&self) {
        self.0.prewarm();
    }

    #[napi(catch_unwind)]
    pub fn execute(&self, id: u32, code: String, options: Option<String>) -> Result<()> {
        self.0.execute(id, code, options.as_deref().map(parse).transpose()?.unwrap_or_default());
        Ok(())
    }

    #[napi(catch_unwind)]
    pub fn list_names(&self, id: u32, aborted: bool) {
        self.0.request(id, Work::ListNames, aborted);
    }

    #[napi(catch_unwind)]
    pub fn invoke(&self, id: u32, name: String, argument: String, effect: String, aborted: bool) -> Result<()> {
        self.0.request(id, Work::Invoke { function: name, argument, effect: parse(&effect)? }, aborted);
        Ok(())
    }

    #[napi(catch_unwind)]
    pub fn list_remote_files(&self, id: u32, folder: String, is_recursive: bool) {
        self.0.request(id, Work::ListFiles(folder, files::scope_of(is_recursive)), false);
    }

    #[napi(catch_unwind)]
    pub fn take_background(&self, id: u32) {
        self.0.request(id, Work::TakeBackground, false);
    }

    #[napi(catch_unwind)]
    pub fn save(&self, id: u32) {
        self.0.request(id, Work::Save, false);
    }

    #[napi(catch_unwind)]
    pub fn prune(&self, id: u32) {
        self.0.request(id, Work::Prune, false);
    }

    #[napi(catch_unwind)]
    pub fn seed_fork(
        &self,
        id: u32,
        fork: &NativeProvisioner,
        into: &NativeSeed,
        at: Option<u32>,
        reseed: bool,
        copies_files: bool,
    ) {
        let files = copies_files.then(|| Handover::Copy(fork.0.files.clone()));
        self.0.seed(id, &fork.0, into.0.clone(), at.map(Into::into), reseed, files);
    }

    #[napi(catch_unwind)]
    pub fn seed_adopter(&self, id: u32, adopter: &NativeProvisioner, into: &NativeSeed) {
        let shares_folder = self.0.files.folder.path == adopter.0.files.folder.path;
        self.0.seed(id, &adopter.0, into.0.clone(), None, false, (!shares_folder).then_some(Handover::Changes));
    }

    #[napi(catch_unwind)]
    pub fn start_from(&self, seed: &NativeSeed) {
        self.0.start_from(&seed.0);
    }

    #[napi(catch_unwind)]
    pub fn adopt(&self, id: u32, seed: &NativeSeed) {
        self.0.request(id, Work::Adopt(seed.0.clone()), false);
    }

    #[napi(catch_unwind)]
    pub fn checkpoints(&self, id: u32) {
        self.0.request(id, Work::Checkpoints, false);
    }

    #[napi(catch_unwind)]
    pub fn undo(&self, id: u32, cells: u32) {
        self.0.request(id, Work::Undo(Target::Back(cells)), false);
    }

    #[napi(catch_unwind)]
    pub fn checkout(&self, id: u32, cell: u32) {
        self.0.request(id, Work::Undo(Target::Cell(cell.into())), false);
    }

    #[napi(catch_unwind)]
    pub fn restart(&self, id: u32) {
        self.0.restart(id);
    }

    /// The raw bytes of a call. There are none once it has been cancelled.
    #[napi(catch_unwind)]
    pub fn take_bytes(&self, call: u32) -> Option<Buffer> {
        self.0.replies.take_bytes(call).map(|bytes| Vec::from(bytes).into())
    }

    #[napi(catch_unwind)]
    pub fn reply(&self, call: u32, json: String, parts: Vec<Uint8Array>) {
        let mut body = json.into_bytes();
        body.extend((!parts.is_empty()).then_some(0));
        parts.iter().for_each(|part| body.extend_from_slice(part));
        self.0.reply(call, Ok(body.into()));
    }

    #[napi(catch_unwind)]
    pub fn reply_with_error(&self, call: u32, message: String) {
        self.0.reply(call, Err(message));
    }

    /// Leaves that cell's output unread, until `release`.
    #[napi(catch_unwind)]
    pub fn hold(&self, id: u32) {
        self.0.events.hold(id);
    }

    #[napi(catch_unwind)]
    pub fn release(&self, id: u32) {
        self.0.events.release(id);
    }

    #[napi(catch_unwind)]
    pub fn abort(&self, id: u32) {
        self.0.abort(id);
    }

    #[napi(catch_unwind)]
    pub fn kill(&self, id: u32) {
        self.0.kill(id);
    }

    #[napi(catch_unwind)]
    pub fn shutdown(&self, id: u32, snapshot: bool, drain_host_requests: bool) {
        self.0.shutdown(id, Shutdown { snapshot, drain_host_requests, is_final: false });
    }

    #[napi(catch_unwind)]
    pub fn dispose(&self, id: u32, snapshot: bool) {
        self.0.dispose(id, snapshot);
    }
}
