//! Work on stores that no provisioner of the caller's holds. What takes long runs in the host's thread pool.

use napi::bindgen_prelude::AsyncTask;
use napi::{Env, Error, Result, Task};
use napi_derive::napi;

use crate::error::{self, Code};
use crate::state::{Mark, branch};

pub struct Branching {
    source: String,
    mark: Mark,
    target: String,
}

impl Task for Branching {
    type Output = String;
    type JsValue = String;

    fn compute(&mut self) -> Result<String> {
        let Self { source, mark, target } = self;
        let failure = |cause| Error::from_reason(format!("Cannot read the saved state in `{source}`: {cause}"));
        Ok(serde_json::to_string(&branch(source.as_ref(), mark, target.as_ref()).map_err(failure)?)?)
    }

    fn reject(&mut self, env: Env, error: Error) -> Result<String> {
        Err(super::coded(&env, error::Error::failed(Code::StoreFailed, &error.reason)))
    }

    fn resolve(&mut self, _: Env, json: String) -> Result<String> {
        Ok(json)
    }
}

#[napi(catch_unwind, ts_return_type = "Promise<string>")]
pub fn branch_store(source: String, mark: String, target: String) -> Result<AsyncTask<Branching>> {
    Ok(AsyncTask::new(Branching { source, mark: super::parse(&mark)?, target }))
}

#[napi(catch_unwind)]
pub fn holder_of_store(folder: String) -> Option<String> {
    crate::store::holder_of(folder.as_ref())
}
