//! Code mode. Commands and events are JSON text, and every event takes the same path, so that they keep their order.

use napi::bindgen_prelude::Function;
use napi::threadsafe_function::ThreadsafeFunctionCallMode;
use napi::{Env, Result};
use napi_derive::napi;

use super::{coded, parse};
use crate::code_mode::{Catalogue, Engine};

#[napi]
pub struct NativeCodeMode(Engine);

#[napi]
impl NativeCodeMode {
    /// `listener` must not throw, and does not keep the host alive.
    #[napi(constructor, catch_unwind)]
    pub fn new(options: String, listener: Function<'_, String, ()>) -> Result<Self> {
        let listener = listener.build_threadsafe_function::<String>().weak::<true>().build()?;
        let emit = move |event| _ = listener.call(event, ThreadsafeFunctionCallMode::NonBlocking);
        Ok(Self(Engine::new(parse(&options)?, emit)?))
    }

    #[napi(catch_unwind)]
    pub fn send(&self, command: String) -> Result<()> {
        self.0.send(parse(&command)?);
        Ok(())
    }
}

#[napi(catch_unwind)]
pub fn declare_tools(env: &Env, catalogue: String, language: String) -> Result<String> {
    let (catalogue, language) = (parse::<Catalogue>(&catalogue)?, serde_json::from_value(language.into())?);
    catalogue.check(language).map_err(|clash| coded(env, clash))?;
    Ok(catalogue.declarations(language))
}
