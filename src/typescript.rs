//! Generates the TypeScript declarations of the data that crosses the binding. They are committed, so that a build
//! needs no generator, and these tests fail when they are stale.

use std::any::TypeId;
use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use ts_rs::{Config, TS, TypeVisitor};

use crate::{code_mode, events, kernel, report, state};

const UPDATE: &str = "UPDATE_TYPES=1 cargo test typescript";

/// Collects the declaration of each type that it visits, and of all that those refer to.
#[derive(Default)]
struct Declarations {
    seen: HashSet<TypeId>,
    by_name: BTreeMap<String, String>,
}

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        if !self.seen.insert(TypeId::of::<T>()) {
            return;
        }
        // Only derived types have a path. The others are built into TypeScript.
        if T::output_path().is_some() {
            let config = Config::new().with_large_int("number");
            let (name, text) = (T::ident(&config), T::decl(&config));
            assert!(self.by_name.insert(name.clone(), text).is_none(), "two types are named {name}");
        }
        T::visit_dependencies(self);
    }
}

impl Declarations {
    fn with<T: TS + 'static>(mut self) -> Self {
        self.visit::<T>();
        self
    }

    fn assert_current(self, file: &str) {
        let mut text = format!("// Generated from the Rust types. Do not edit: run `{UPDATE}`.\n");
        for declaration in self.by_name.values() {
            text.push('\n');
            text.extend(format!("export {declaration}").lines().map(|line| format!("{}\n", line.trim_end())));
        }
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("ts/native/generated").join(file);
        if std::env::var_os("UPDATE_TYPES").is_some() {
            std::fs::write(&path, &text).unwrap();
        }
        assert!(std::fs::read_to_string(&path).unwrap() == text, "{} is stale: run `{UPDATE}`", path.display());
    }
}

#[test]
fn the_kernels_declarations_are_current() {
    Declarations::default()
        .with::<kernel::Options>()
        .with::<kernel::CellOptions>()
        .with::<kernel::Effect>()
        .with::<kernel::Status>()
        .with::<events::Event>()
        .with::<state::Mark>()
        .with::<state::Branch>()
        .with::<report::Cell>()
        .with::<report::Style>()
        .with::<report::Report>()
        .assert_current("kernel.ts");
}

#[test]
fn code_modes_declarations_are_current() {
    Declarations::default()
        .with::<code_mode::Options>()
        .with::<code_mode::Command>()
        .with::<code_mode::Event<'static>>()
        .assert_current("code-mode.ts");
}
