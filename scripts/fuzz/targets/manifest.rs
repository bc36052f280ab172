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
    let to_itself = Difference::new(manifest, manifest, &names);
    assert!(to_itself.to_load.is_empty() && to_itself.removed.is_empty() && to_itself.kept.is_empty());
    assert_eq!(Difference::new(manifest, &Manifest::default(), &[]).to_load.len(), manifest.live_units().count());
}
