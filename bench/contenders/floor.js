// The least that any kernel could cost: a bare, line-buffered Python that evaluates lines from a pipe.
import { spawn } from "node:child_process";
import { once } from "node:events";

const LOOP = String.raw`
import sys
sys.stdout.reconfigure(line_buffering=True)
for line in sys.stdin:
    try:
        value = eval(line)
    except KeyboardInterrupt:
        value = None
    sys.stdout.write(f"{value!r}\n\0")
`;

/** `command` is whatever runs a Python. */
export async function startFloor({ detached = false, command = [process.env.IPYTHON_PROVISIONER_PYTHON] } = {}) {
  const began = performance.now();
  const child = spawn(command[0], [...command.slice(1), "-c", LOOP], {
    stdio: ["pipe", "pipe", "inherit"],
    detached,
  });
  let onChunk;
  child.stdout.setEncoding("utf8").on("data", (chunk) => onChunk(chunk));

  const evaluate = (expression, onOutput) =>
    new Promise((resolve) => {
      let streamed = 0;
      onChunk = (chunk) => {
        streamed += chunk.length;
        if (chunk.endsWith("\0")) resolve(streamed);
        else onOutput?.();
      };
      child.stdin.write(`${expression}\n`);
    });
  const asExpression = (code) => (code.includes("\n") ? `exec(${JSON.stringify(code)})` : code);

  await evaluate("1+1");
  return {
    startMs: performance.now() - began,
    pids: [child.pid],

    async time(code) {
      const began = performance.now();
      const streamed = await evaluate(asExpression(code));
      return { ms: performance.now() - began, streamed };
    },

    async timeAbort(code) {
      let timer;
      let began;
      const abort = () => {
        began = performance.now();
        child.kill("SIGINT");
      };
      const streamed = await evaluate(asExpression(code), () => (timer ??= setTimeout(abort, 5)));
      return { ms: performance.now() - began, streamed };
    },

    async close() {
      child.stdin.end();
      await once(child, "exit");
    },
  };
}
