import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import { test, writeFile } from "../support/index.js";

const SCRIPT = fileURLToPath(new URL("../../scripts/rust-layers.js", import.meta.url));

test.for([
  ["process/mod.rs", "use crate::sandbox::Sandbox;", "`process` must not use `sandbox`"],
  ["report/fit.rs", "fn f() { crate::kernel::run() }", "`report` must not use `kernel`"],
  ["output/cut.rs", "use crate::{sys::{kernel, x},\n  state};", "`output` must not use `state`"],
  ["store/chunks.rs", "use super::super::session::Session;", "`store` must not use `session`"],
  ["launcher/relay.rs", "fn f() { libc::getpid() }", "`libc` belongs in sys/unix or sys/windows"],
  ["extra.rs", "", "`extra` has no layer in scripts/rust-layers.js"],
  ["kernel/start.rs", "/// See [`crate::binding`].\nuse crate::process::Process;\nuse super::report;", ""],
  ["sys/unix/pipe.rs", "use std::os::fd::OwnedFd;", ""],
] as const)("the check of layers judges %s with %j", ([file, source, violation], { dir }) => {
  const path = writeFile(dir, file, source);
  const { status, stderr } = spawnSync(process.execPath, [SCRIPT, dir], { encoding: "utf8" });
  expect([status, stderr]).toEqual(violation ? [1, `${path}: ${violation}\n`] : [0, ""]);
});
