//! The native side of `formatForModel`. Input comes as objects, not JSON: a result's text may hold lone surrogates,
//! which `serde_json` rejects.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use napi::bindgen_prelude::{AsyncTask, Either, Unknown};
use napi::{Env, Error, Result, Task};
use napi_derive::napi;
use serde_json::{Value, json};

use super::NativeProvisioner;
use crate::log::OrWarn;
use crate::output::{self, Capture, Display, Image, OutputFolder, Part, Stream};
use crate::report;

/// Far more than one reply shows, so that a report can fold repeated lines before it cuts.
const UNREAD_CHARS: usize = 1 << 18;

type Work = Box<dyn FnOnce() -> serde_json::Result<Value> + Send>;

/// Work for the host's thread pool.
pub struct PoolTask(Option<Work>);

impl Task for PoolTask {
    type Output = Value;
    type JsValue = Unknown<'static>;

    fn compute(&mut self) -> Result<Value> {
        let outcome = catch_unwind(AssertUnwindSafe(self.0.take().expect("a task is computed once")));
        Ok(outcome.map_err(|_| Error::from_reason("Cannot format the result: a bug in ipython-provisioner"))??)
    }

    fn resolve(&mut self, env: Env, value: Value) -> Result<Self::JsValue> {
        env.to_js_value(&value)
    }
}

/// The folder for the full text of what is cut: a provisioner's own, or the one at a path.
fn folder_of(destination: Either<&NativeProvisioner, String>) -> Arc<OutputFolder> {
    match destination {
        Either::A(provisioner) => provisioner.0.output_folder.clone(),
        Either::B(path) => OutputFolder::new(path.into(), false),
    }
}

#[napi(catch_unwind)]
pub fn output_folder_of(provisioner: &NativeProvisioner) -> String {
    provisioner.0.output_folder.path().display().to_string()
}

#[napi(catch_unwind)]
pub fn format_cell<'env>(
    env: &'env Env,
    cell: Unknown<'_>,
    style: Unknown<'_>,
    destination: Either<&NativeProvisioner, String>,
) -> Result<Unknown<'env>> {
    env.to_js_value(&report::format(env.from_js_value(cell)?, &env.from_js_value(style)?, &folder_of(destination)))
}

#[napi(catch_unwind, ts_return_type = "Promise<unknown>")]
pub fn format_cell_in_pool(
    env: &Env,
    cell: Unknown<'_>,
    style: Unknown<'_>,
    destination: Either<&NativeProvisioner, String>,
) -> Result<AsyncTask<PoolTask>> {
    let (cell, style, folder) = (env.from_js_value(cell)?, env.from_js_value(style)?, folder_of(destination));
    Ok(AsyncTask::new(PoolTask(Some(Box::new(move || serde_json::to_value(report::format(cell, &style, &folder)))))))
}

/// Shrinks images to `max_bytes` of base64 together. Any that cannot be are left out.
#[napi(catch_unwind, ts_return_type = "Promise<unknown>")]
pub fn fit_images(env: &Env, images: Unknown<'_>, max_bytes: u32) -> Result<AsyncTask<PoolTask>> {
    let images: Vec<Image> = env.from_js_value(images)?;
    let fit = move || {
        output::fit_images(&images, max_bytes as usize)
            .into_iter()
            .filter_map(|image| image.or_warn("fit an image"))
            .collect::<Vec<_>>()
    };
    Ok(AsyncTask::new(PoolTask(Some(Box::new(move || serde_json::to_value(fit()))))))
}

/// Collects the output that a running cell has written since the last `take`: both ends in memory, and all of it in a
/// file.
#[napi]
pub struct NativeCapture {
    folder: Arc<OutputFolder>,
    capture: Capture,
}

#[napi]
impl NativeCapture {
    #[napi(constructor, catch_unwind)]
    pub fn new(destination: Either<&NativeProvisioner, String>) -> Self {
        let folder = folder_of(destination);
        Self { capture: Capture::new(&folder, UNREAD_CHARS), folder }
    }

    #[napi(catch_unwind)]
    pub fn write(&mut self, is_stderr: bool, text: String) {
        self.capture.write(if is_stderr { Stream::Stderr } else { Stream::Stdout }.into(), &text);
    }

    #[napi(catch_unwind)]
    pub fn display(&mut self, env: &Env, parts: Unknown<'_>) -> Result<()> {
        let parts: Vec<Part> = env.from_js_value(parts)?;
        let bytes = parts.iter().map(|part| part.content.len()).sum();
        self.capture.display(Display { parts, bytes, ..Display::default() }, false);
        Ok(())
    }

    #[napi(catch_unwind)]
    pub fn clear(&mut self) {
        self.capture = Capture::new(&self.folder, UNREAD_CHARS);
    }

    /// Returns `outputs` and `notices`, and starts collecting afresh.
    #[napi(catch_unwind)]
    pub fn take<'env>(&mut self, env: &'env Env) -> Result<Unknown<'env>> {
        let capture = std::mem::replace(&mut self.capture, Capture::new(&self.folder, UNREAD_CHARS));
        let notices = Vec::from_iter(capture.dropped_displays());
        env.to_js_value(&json!({ "outputs": capture.finish(UNREAD_CHARS).outputs, "notices": notices }))
    }
}
