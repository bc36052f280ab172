// As much of a Kubernetes API server as kubectl needs to make a pod, run a command in it and delete it.
import { type ChildProcess, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import type { Duplex } from "node:stream";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";

export interface Pod {
  metadata: { name: string; namespace: string; labels: Record<string, string> };
  spec: { containers: [{ image: string; command: string[]; stdin?: boolean; env?: object[] }] };
}

export const RUNNING = { phase: "Running", containerStatuses: [{ state: { running: {} } }] };
export const waiting = (reason: string, message?: string) => ({
  phase: "Pending",
  containerStatuses: [{ state: { waiting: { reason, message } } }],
});

const DISCOVERY: Record<string, object> = {
  "/api": { kind: "APIVersions", versions: ["v1"] },
  "/apis": { kind: "APIGroupList", groups: [] },
  "/api/v1": {
    kind: "APIResourceList",
    groupVersion: "v1",
    resources: [
      { name: "pods", singularName: "pod", namespaced: true, kind: "Pod", verbs: ["create", "get", "delete"] },
    ],
  },
};
const failure = (code: number, reason: string) => ({
  kind: "Status",
  status: "Failure",
  code,
  reason,
  message: reason,
});

export class Cluster {
  /** All that were ever made, and the names of those that are still there. */
  readonly made: Pod[] = [];
  readonly present = new Set<string>();
  /** What the next looks at a pod find. The last one stays. */
  statuses: object[] = [RUNNING];
  looks = 0;
  allowsPods = true;
  deletionMs = 0;
  readonly #sockets = new Set<Duplex>();
  readonly #server = createServer(async (request, response) => {
    const answer = await this.#answer(request);
    response.writeHead("code" in answer ? Number(answer.code) : 200, { "content-type": "application/json" });
    response.end(JSON.stringify({ apiVersion: "v1", ...answer }));
  }).on("upgrade", (request, socket) => this.#exec(request, socket));

  /** Gives its address. */
  async start(): Promise<string> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  cutConnections(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  stop(): void {
    this.cutConnections();
    this.#server.close();
  }

  async #answer(request: IncomingMessage): Promise<object> {
    const path = `${request.url}`.replace(/\?.*/, "");
    const [, namespace, name] = /^\/api\/v1\/namespaces\/([^/]+)\/pods(?:\/([^/]+))?$/.exec(path) ?? [];
    if (!namespace) return DISCOVERY[path] ?? failure(404, "NotFound");
    if (request.method === "POST") {
      if (!this.allowsPods) return failure(403, "Forbidden");
      const pod = (await json(request)) as Pod;
      pod.metadata.namespace = namespace;
      this.made.push(pod);
      this.present.add(pod.metadata.name);
      return pod;
    }
    const pod = this.made.find(({ metadata }) => metadata.name === name && metadata.namespace === namespace);
    if (!pod || !this.present.has(pod.metadata.name)) return failure(404, "NotFound");
    if (request.method === "DELETE") {
      await setTimeout(this.deletionMs);
      if (!request.socket.destroyed) this.present.delete(pod.metadata.name);
    }
    return { ...pod, status: this.statuses[Math.min(this.looks++, this.statuses.length - 1)] };
  }

  /** Runs the command on this machine. Each WebSocket message starts with the number of its stream. */
  #exec(request: IncomingMessage, socket: Duplex): void {
    const key = `${request.headers["sec-websocket-key"]}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`;
    const head = [
      "HTTP/1.1 101 Switching Protocols",
      "Upgrade: websocket",
      "Connection: Upgrade",
      `Sec-WebSocket-Accept: ${createHash("sha1").update(key).digest("base64")}`,
      "Sec-WebSocket-Protocol: v5.channel.k8s.io",
    ];
    socket.write(`${head.join("\r\n")}\r\n\r\n`);
    const [program = "", ...words] = new URLSearchParams(request.url?.replace(/.*?\?/, "")).getAll("command");
    const child: ChildProcess = spawn(program, words);
    const send = (stream: number, bytes: Buffer) => socket.write(message(Buffer.concat([Buffer.of(stream), bytes])));
    child.stdin?.on("error", () => {});
    child.stdout?.on("data", (bytes) => send(1, bytes));
    child.stderr?.on("data", (bytes) => send(2, bytes));
    child.on("close", (code) => {
      const details = { causes: [{ reason: "ExitCode", message: `${code ?? 137}` }] };
      const status = code === 0 ? { status: "Success" } : { status: "Failure", reason: "NonZeroExitCode", details };
      send(3, Buffer.from(JSON.stringify(status)));
      socket.end(Buffer.of(0x88, 2, 0x03, 0xe8));
    });
    this.#sockets.add(socket.on("error", () => {}));
    for (const event of ["end", "close"]) socket.on(event, () => child.stdin?.end());
    onMessages(socket, (bytes) => (bytes[0] === 255 ? child.stdin?.end() : child.stdin?.write(bytes.subarray(1))));
  }
}

function message(body: Buffer): Buffer {
  if (body.length < 126) return Buffer.concat([Buffer.of(0x82, body.length), body]);
  const isShort = body.length < 1 << 16;
  const length = Buffer.alloc(isShort ? 2 : 8);
  length.writeUIntBE(body.length, isShort ? 0 : 2, isShort ? 2 : 6);
  return Buffer.concat([Buffer.of(0x82, isShort ? 126 : 127), length, body]);
}

function onMessages(socket: Duplex, listener: (body: Buffer) => unknown): void {
  let [unread, parts] = [Buffer.alloc(0), [] as Uint8Array[]];
  socket.on("data", (bytes: Buffer) => {
    unread = Buffer.concat([unread, bytes]);
    while (unread.length >= 2) {
      const [flags, size] = [unread.readUInt8(0), unread.readUInt8(1) & 127];
      const start = 6 + (size === 126 ? 2 : size === 127 ? 8 : 0);
      if (unread.length < start) return;
      const end = start + (size === 126 ? unread.readUInt16BE(2) : size === 127 ? unread.readUIntBE(4, 6) : size);
      if (unread.length < end) return;
      const body = unread.subarray(start, end).map((byte, at) => byte ^ unread.readUInt8(start - 4 + (at % 4)));
      unread = unread.subarray(end);
      const isControl = (flags & 8) !== 0;
      if (isControl) continue;
      parts.push(body);
      if (flags & 128) listener(Buffer.concat(parts.splice(0)));
    }
  });
}
