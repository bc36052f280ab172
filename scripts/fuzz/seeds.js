// The inputs that each target starts from.
import { readdirSync, readFileSync } from "node:fs";

const MANIFESTS = "__test__/state/stores/v1/manifests";

const files = readdirSync(MANIFESTS)
  .filter((name) => name.endsWith(".json"))
  .map((name) => readFileSync(`${MANIFESTS}/${name}`, "utf8"));
const bodies = files.map((file) => file.split("\n")[1]);

const chunks = ["0".repeat(64)];
const unit = { id: "a", form: "a", members: { a: ["a"] }, needs: {}, rank: 2, blobs: [{ bytes: 1, chunks }] };
/** In a short one, more of the changes fall on a number or a name. */
const short = (serial) =>
  JSON.stringify({ serial, cell: 1, units: [unit], skipped: [], surroundings: { bytes: 1, chunks } });

const headers = [
  { type: "ready", pid: 2 },
  { type: "text", field: "result" },
  { type: "display", cell: 1, isResult: true, parts: [{ mime: "text/plain", kind: "text", bytes: 1 }], call: 1 },
  { type: "call", call: 1, kind: "tool.call", cell: 1 },
  { type: "done", ename: "KeyError", names: ["a"], copy: 2, failed: [{ name: "a", reason: "b" }] },
  { type: "done", changes: { added: ["a"], changed: [], removed: [], unknown: [], imported: [] } },
  { type: "killing", limit: 1, isKernel: true, pid: 2 },
  { type: "exited", status: -9, lastBegun: 1 },
].map((header) => JSON.stringify(header));

function frame(header, body) {
  const prefix = Buffer.from("\xf0ipp........", "latin1");
  prefix.writeUInt32LE(header.length, 4);
  prefix.writeUInt32LE(body.length, 8);
  return Buffer.concat([prefix, Buffer.from(header + body)]);
}

export const SEEDS = {
  frames: [Buffer.concat([Buffer.of(0, 2, 11, 40), frame(headers[0], ""), frame("", ""), frame(headers[1], "body")])],
  headers,
  manifest: [...files, ...bodies, short(1)],
  store: [bodies.slice(0, 2).join("\n"), bodies.at(-1), [1, 2].map(short).join("\n")],
};
