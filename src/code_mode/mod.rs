//! Durable scripts that call tools. A pure state [`machine`] makes the decisions. A [`run`] carries them out, with a
//! [`guest`] (the process that executes the script) and a [`journal`] (the record from which a run is resumed).

mod catalogue;
mod conversations;
mod declarations;
mod engine;
mod guest;
mod host;
mod journal;
mod machine;
mod output;
mod protocol;
mod record;
mod run;
mod source;

pub use catalogue::Catalogue;
pub use engine::{Command, Engine, Options};
pub use host::Event;
pub use record::Language;
