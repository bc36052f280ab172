// ipykernel is timed inside its Python client, so neither this relay nor the client's imports count against it.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const CLIENT = fileURLToPath(new URL("jupyter_relay.py", import.meta.url));

export async function startIpykernel() {
  const child = spawn(process.env.IPYTHON_PROVISIONER_PYTHON, [CLIENT], { stdio: ["pipe", "pipe", "inherit"] });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();

  async function reply() {
    const { value, done } = await lines.next();
    assert(!done, "the Jupyter client has exited");
    return JSON.parse(value);
  }

  function ask(request) {
    child.stdin.write(`${JSON.stringify(request)}\n`);
    return reply();
  }

  return {
    ...(await reply()),
    time: (code) => ask({ code }),
    timeAbort: (code) => ask({ code, abort: true }),
    async close() {
      child.stdin.end();
      await once(child, "exit");
    },
  };
}
