//! What the `doctor` command cannot learn from a kernel.

use std::path::Path;

use napi::Result;
use napi_derive::napi;

use crate::environment;

/// The uv that an install would run, for a host with these variables (JSON).
#[napi(catch_unwind)]
pub fn find_uv(variables: String, cwd: String) -> Result<Option<String>> {
    let variables = super::parse(&variables)?;
    let found = environment::find_uv(&variables, Path::new(&cwd), environment::user_cache(&variables).as_deref());
    Ok(found.map(|path| path.to_string_lossy().into()))
}
