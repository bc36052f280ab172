import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomFillSync } from "node:crypto";
import { once } from "node:events";
import { IpythonKernelProvisioner } from "ipython-provisioner";
import { medians, report, timesFloor, under, watchEventLoop } from "../harness.js";

const BYTES = 256e6;
const data = randomFillSync(new Uint8Array(BYTES));

/** At `i` it reads the bytes and answers with one. At any other letter it writes them. */
const BARE = `
import sys
read, out = sys.stdin.buffer.read, sys.stdout.buffer
while order := read(1):
    if order == b"i": x = None; x = read(${BYTES}); out.write(b".")
    else: out.write(x)
    out.flush()`;

const bare = spawn(process.env.IPYTHON_PROVISIONER_PYTHON, ["-c", BARE], { stdio: ["pipe", "pipe", "inherit"] });
const python = new IpythonKernelProvisioner(process.cwd());

const directions = {
  set: {
    ours: () => python.set("x", data),
    async floor() {
      bare.stdin.write("i");
      bare.stdin.write(data);
      await once(bare.stdout, "data");
    },
  },
  get: {
    ours: async () => assert.equal((await python.get("x")).at(-1), data.at(-1)),
    floor: () =>
      new Promise((resolve) => {
        const whole = new Uint8Array(BYTES);
        let filled = 0;
        bare.stdout.on("data", function fill(piece) {
          whole.set(piece, filled);
          filled += piece.length;
          if (filled === BYTES) resolve(bare.stdout.off("data", fill));
        });
        bare.stdin.write("o");
      }),
  },
};

for (const [direction, ways] of Object.entries(directions)) {
  let pause = 0;
  const ms = await medians({ rounds: 7, turns: { ours: 1, floor: 1 } }, async (name) => {
    const [longestPause, began] = [watchEventLoop(), performance.now()];
    await ways[name]();
    const [took, paused] = [performance.now() - began, longestPause()];
    if (name === "ours") pause = Math.max(pause, paused);
    return took;
  });
  report(`\`${direction}\` of 256 MB (floor: a bare pipe)`, { ...ms, unit: "ms" }, timesFloor(3));
  report(`\`${direction}\` of 256 MB: longest event loop pause`, { ours: pause, unit: "ms" }, under(50));
}
bare.stdin.end();
await python.dispose();
