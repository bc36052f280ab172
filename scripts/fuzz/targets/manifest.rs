//! A manifest that is accepted is safe to use: for its paths, for its numbers, and as a plan of what to load.
#![no_main]

mod mutator;
mod seal;

use std::hint::black_box;

use ipython_provisioner::frame::MAX_FRAME_BYTES;
use ipython_provisioner::state::{Difference, loading_order};
use ipython_provisioner::store::{Manifest, Unit};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    [Manifest::decode(data), Manifest::decode(&seal::seal(data))].iter().flatten().for_each(check);
});

fn check(manifest: &Manifest) {
    assert_eq!(Manifest::decode(&manifest.encode()).as_ref(), Ok(manifest));
    assert!(manifest.chunks().all(|name| name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit())));

    // The engine counts on from these, and the kernel allocates a blob before its chunks come.
    black_box((manifest.label.serial + 1, manifest.label.cell + 1));
    let bytes = manifest.units.iter().map(Unit::bytes).sum::<u64>() + manifest.surroundings.bytes;
    assert!(bytes <= (manifest.chunks().count() * MAX_FRAME_BYTES) as u64, "its chunks cannot hold {bytes} bytes");

    let mut order = loading_order(manifest.units.iter().collect());
    order.sort_by_key(|&unit| std::ptr::from_ref(unit));
    assert!(order.into_iter().eq(&manifest.units), "each unit is loaded once");

    let names: Vec<_> = manifest.live_units().flat_map(Unit::names).cloned().collect();
    let to_itself = Difference::new(manifest, manifest, &names, &Default::default());
    assert!(to_itself.to_load.is_empty() && to_itself.removed.is_empty() && to_itself.unsaved.is_empty());
    let from_nothing = Difference::new(manifest, &Manifest::default(), &[], &Default::default());
    let names = |units: Vec<&Unit>| units.into_iter().flat_map(Unit::names).count();
    assert_eq!(names(from_nothing.to_load.iter().collect()), names(manifest.live_units().collect()));
}
