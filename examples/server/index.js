// A "chat with your data" backend: `node examples/server/index.js FOLDER [PORT]`. See docs/conversations.md.
// It runs whatever it is sent and asks nobody who they are, so it listens on this machine only.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { PythonKernelManager } from "ipython-provisioner";
import { answer } from "./chat.js";

const [folder = "conversations", port = "3000"] = process.argv.slice(2);

const manager = new PythonKernelManager({
  workspaceRoot: folder,
  // How far back a message can be edited.
  history: { keep: 100 },
  sandbox: process.env.SANDBOX === "1",
  inheritEnv: ["PATH", "SYSTEMROOT"],
  maxKernels: 20,
  maxWaiting: 100,
  maxTimeoutMs: 120_000,
  install: false,
  expireAfterMs: 30 * 24 * 3_600_000,
});

/** The requests in progress, each with its conversation's id. */
const inProgress = new Map();

const STATUS_BY_CODE = {
  INVALID_ARGUMENT: 400,
  FILE_REFUSED: 403,
  FILE_NOT_FOUND: 404,
  NO_CHECKPOINT: 404,
  CONVERSATION_DELETED: 410,
  QUEUE_FULL: 503,
  DISPOSED: 503,
};

/** By method and by what follows `/conversations/ID`. What one returns is sent as JSON. */
const routes = {
  "POST messages": async ({ open, request, response, signal }) => {
    const message = await json(request);
    await answer(await open(), message, response, signal);
  },
  "GET messages": async ({ open }) => (await (await open()).checkpoints()).filter(({ undone }) => !undone),
  "POST stop": ({ id }) => {
    for (const [stop, other] of inProgress) if (other === id) stop.abort();
  },
  "PUT files": async ({ open, path, request, signal }) => (await open()).files.write(path, request, { signal }),
  "GET files": async ({ open, path, response }) => {
    const { files } = await open();
    if (!path) return files.list();
    const content = await files.readStream(path);
    return pipeline(content, response.writeHead(200, { "content-type": "application/octet-stream" }));
  },
  "DELETE ": ({ id }) => manager.delete(id),
};

async function handle(request, response, stop) {
  // A web page could otherwise reach this port, directly or by a name of its own that leads here.
  if (request.headers.origin || !/^(127\.0\.0\.1|localhost):/.test(request.headers.host))
    return response.writeHead(403).end();
  const [, root, id, kind = "", ...path] = request.url.split("?")[0].split("/").map(decodeURIComponent);
  const route = id ? routes[`${request.method} ${kind}`] : request.method === "GET" && (() => manager.list());
  if (root !== "conversations" || !route) return response.writeHead(404).end();
  inProgress.set(stop, id);
  const { signal } = stop;
  const open = () => manager.client(id, { signal });
  const value = await route({ id, path: path.join("/"), open, request, response, signal });
  if (!response.headersSent)
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(value ?? {}));
}

const server = createServer(async (request, response) => {
  const stop = new AbortController();
  response.on("close", () => stop.abort());
  try {
    await handle(request, response, stop);
  } catch (error) {
    const isMalformed = error instanceof SyntaxError || error instanceof URIError;
    if (!response.headersSent) response.writeHead(isMalformed ? 400 : (STATUS_BY_CODE[error.code] ?? 500));
    response.end(`${JSON.stringify({ error: error.message, code: error.code })}\n`);
  } finally {
    inProgress.delete(stop);
  }
});

server.listen(Number(port), "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));

for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, async () => {
    server.close();
    await manager.shutdownAll({ drainMs: 10_000 });
    // Give the last replies a moment to go out, but do not wait for a reader that has stalled.
    setTimeout(() => server.closeAllConnections(), 1000).unref();
    server.closeIdleConnections();
  });
}
