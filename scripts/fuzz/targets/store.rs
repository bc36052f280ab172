//! A store with any manifests, one for each line of the input, can be opened, branched, forked and collected. None of
//! that loses its latest snapshot, or touches a file outside it.
#![no_main]

mod mutator;
mod seal;

use std::fs;
use std::path::Path;

use ipython_provisioner::state::{Mark, branch};
use ipython_provisioner::store::{Store, snapshots_in};

const MAX_MANIFESTS: usize = 4;
/// A file beside the stores, which `fuzz.dict` has a path to.
const BYSTANDER: &str = "bystander";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let root = tempfile::tempdir().unwrap();
    let [source, branched, forked, bystander] = ["source", "branch", "fork", BYSTANDER].map(|it| root.path().join(it));
    fs::write(&bystander, BYSTANDER).unwrap();
    lay_out(&source, data);

    let listed = snapshots_in(&source).unwrap().len();
    let store = Store::open(&source, "").unwrap();
    assert_eq!(snapshots_in(&source).unwrap().len(), listed, "opening keeps every manifest that can be read");
    if let Some(latest) = store.latest() {
        branch(&source, &Mark { cell: u64::MAX, has_undone: true, is_last: false }, &branched).unwrap();
        assert_eq!(Store::open(&branched, "").unwrap().latest().as_ref(), Some(&latest));

        let fork = Store::open(&forked, "").unwrap();
        fork.adopt(&store, &latest).unwrap();
        assert_eq!(fork.latest().unwrap().units, latest.units);

        latest.chunks().for_each(|name| _ = store.chunks.get(name));
        store.collect(&latest.label.head.into_iter().collect());
        drop(store);
        assert_eq!(Store::open(&source, "").unwrap().latest(), Some(latest));
    }

    assert_eq!(fs::read_to_string(bystander).unwrap(), BYSTANDER);
    let made = [source, branched, forked].iter().filter(|folder| folder.exists()).count();
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), made + 1);
});

/// Each file is named for the serial that it claims, or else for its line.
fn lay_out(store: &Path, lines: &[u8]) {
    ["manifests", "chunks"].iter().for_each(|name| fs::create_dir_all(store.join(name)).unwrap());
    for (index, body) in lines.split(|&byte| byte == b'\n').take(MAX_MANIFESTS).enumerate() {
        let claimed = serde_json::from_slice::<serde_json::Value>(body).ok().and_then(|json| json["serial"].as_u64());
        let serial = claimed.unwrap_or(index as u64);
        fs::write(store.join(format!("manifests/{serial:08}.json")), seal::seal(body)).unwrap();
    }
}
