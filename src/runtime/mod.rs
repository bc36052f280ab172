//! The one thread that serves every kernel of this process. It starts on first use.

pub mod clock;
mod eager;

use std::panic::AssertUnwindSafe;
use std::sync::LazyLock;

pub use eager::{EagerTask, pace};
use futures_util::FutureExt;
use tokio::runtime::{Builder, Handle};

static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().expect("the system gives us an event queue");
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name("ipython-kernels".into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))
        .expect("the system gives us a thread");
    handle
});

fn handle() -> &'static Handle {
    &RUNTIME
}

/// Waits until `moment`, or for ever if there is none.
pub async fn sleep_until(moment: Option<std::time::Instant>) {
    match moment {
        Some(moment) => tokio::time::sleep_until(moment.into()).await,
        None => std::future::pending().await,
    }
}

/// Turns a panic into a phrase for an error message, so that the callers who wait for `work` still get an answer.
pub async fn catching<T>(work: impl Future<Output = T>) -> Result<T, String> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        format!("a bug in ipython-provisioner ({})", message.unwrap_or("a panic"))
    })
}

/// Does slow work on files or processes without holding up the other kernels.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
