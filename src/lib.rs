//! The engine behind `ipython-provisioner`. `docs/architecture.md` describes it; start reading at [`kernel::Provisioner`].

#[cfg(feature = "binding")]
pub mod binding;
mod cache;
pub mod code_mode;
pub mod error;
pub mod events;
pub mod files;
pub mod frame;
pub mod kernel;
mod launcher;
mod log;
pub mod output;
mod packages;
mod placement;
pub mod process;
pub mod report;
mod runtime;
mod sandbox;
pub mod session;
pub mod state;
pub mod store;
mod sys;
pub mod types;
#[cfg(test)]
mod typescript;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(0x1f2e), cases: 512, failure_persistence: None, ..Config::default() }
}
