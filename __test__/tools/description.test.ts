import type { IpythonToolOptions } from "ipython-provisioner/tools";
import { expect } from "vitest";
import { test } from "./ipython-support.js";

const answer = async () => null;

test.for<[string, IpythonToolOptions]>([
  ["lookUp", { tools: { lookUp: answer } }],
  ["tool.NAME", { hostHandlers: { "tool.call": answer } }],
  ["completion(", { hostHandlers: { completion: answer } }],
  ["agent(", { hostHandlers: { agent: answer } }],
  ["rlm(", { hostHandlers: { "rlm.run": answer } }],
  ["mcp.call_tool", { hostHandlers: { "mcp.call_tool": answer } }],
  ["prime_context", { hostHandlers: { prime_context: answer } }],
  ["edit_file", { pythonSkills: [{ name: "edit", importName: "edit_file" }] }],
  ["apple>=2", { packages: ["apple>=2"] }],
  ["survive", { history: true }],
  ["no network", { sandbox: true }],
  ["can use the network", { sandbox: { network: true } }],
  [
    "working directory, /out and a private /tmp. They can also read /data.",
    { sandbox: { read: ["/data"], write: ["/out"] } },
  ],
  ["past 512 MiB", { limits: { memoryBytes: 512 << 20 } }],
])("the description has `%s` only for a kernel that was given it", ([words, options], { define, provision, tool }) => {
  expect(tool.description).not.toContain(words);
  expect(define(options).description).toContain(words);
  expect(define({ provisioner: provision(options) }).description).toContain(words);
  expect(() => define({ ...options, provisioner: provision() })).toThrow("was not made with this value");
});

test("the description offers no `%pip` behind a launcher, which refuses it", ({ define, tool }) => {
  expect(tool.description).toContain("%pip install");
  expect(define({ launcher: ["env"] }).description).not.toContain("%pip");
});
