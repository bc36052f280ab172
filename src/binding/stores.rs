//! Work on stores that no provisioner of the caller's holds. It runs in the host's thread pool, and gives JSON.

use napi::bindgen_prelude::AsyncTask;
use napi::{Env, Error, Result, Task};
use napi_derive::napi;

use crate::snapshot::{self, OpenError};

pub enum StoreWork {
    List { source: String },
    Branch { source: String, serial: u32, target: String },
}

fn failure(action: &str, source: &str, cause: OpenError) -> Error {
    Error::from_reason(format!("Cannot {action} the saved state in `{source}`: {cause}"))
}

impl Task for StoreWork {
    type Output = String;
    type JsValue = String;

    fn compute(&mut self) -> Result<String> {
        Ok(match &*self {
            Self::List { source } => {
                let found = snapshot::snapshots_in(source.as_ref()).map_err(|cause| failure("read", source, cause))?;
                serde_json::to_string(&found)?
            }
            Self::Branch { source, serial, target } => {
                snapshot::branch(source.as_ref(), (*serial).into(), target.as_ref())
                    .map_err(|cause| failure("copy", source, cause))?;
                "null".into()
            }
        })
    }

    fn resolve(&mut self, _: Env, json: String) -> Result<String> {
        Ok(json)
    }
}

#[napi(catch_unwind, ts_return_type = "Promise<string>")]
pub fn snapshots_in(source: String) -> AsyncTask<StoreWork> {
    AsyncTask::new(StoreWork::List { source })
}

#[napi(catch_unwind, ts_return_type = "Promise<string>")]
pub fn branch_store(source: String, serial: u32, target: String) -> AsyncTask<StoreWork> {
    AsyncTask::new(StoreWork::Branch { source, serial, target })
}
