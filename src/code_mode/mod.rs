//! Durable scripts that call tools. The [`machine`] decides, and knows no process, clock or disk; a [`run`] carries out
//! what it decides, with a [`guest`] and a [`journal`].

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
pub use record::Language;
