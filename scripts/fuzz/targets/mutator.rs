//! Half of the mutations change one value in one line of JSON. Nearly every change to its bytes is a syntax error,
//! which exercises the parser and nothing behind it.

use serde_json::{Value, json};

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    match random.bool().then(|| with_one_change(&data[..size], &mut random)).flatten() {
        Some(changed) if changed.len() <= max_size => {
            data[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        _ => libfuzzer_sys::fuzzer_mutate(data, size, max_size),
    }
});

fn with_one_change(data: &[u8], random: &mut fastrand::Rng) -> Option<Vec<u8>> {
    let mut lines: Vec<_> = data.split(|&byte| byte == b'\n').map(Vec::from).collect();
    let line = random.choice(&mut lines)?;
    let mut value = serde_json::from_slice(line).ok()?;
    change(&mut value, random)?;
    *line = value.to_string().into();
    Some(lines.join(&b'\n'))
}

fn change(value: &mut Value, random: &mut fastrand::Rng) -> Option<()> {
    match value {
        Value::Object(fields) => return change(random.choice(fields.values_mut())?, random),
        Value::Array(items) => match (random.choice(0..items.len())?, random.u8(..4)) {
            (index, 0) => _ = items.remove(index),
            (index, 1) => items.push(items[index].clone()),
            (index, _) => return change(&mut items[index], random),
        },
        Value::String(text) => *text = random.choice(["", "a", "b", "../../bystander", &"0".repeat(64)])?.into(),
        Value::Bool(truth) => *truth = !*truth,
        Value::Number(_) | Value::Null => {
            let edge = u64::MAX >> random.choice([0, 1, 11, 32, 33, 56, 62, 63])?;
            *value = random.choice([json!(edge), json!(edge - 1), json!(!(edge as i64)), json!(null)])?;
        }
    }
    Some(())
}
