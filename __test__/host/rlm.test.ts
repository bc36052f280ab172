import { expect } from "vitest";
import { evaluate, failure, fetchValue, recordingHandler, run, test } from "../support/index.js";

const CHILD = { rlm_child_id: "c1", name: "scout", session_dir: "/s/c1", model: "m" };
const SUBAGENT = { rlm_child_id: "c1", session_name: "scout", session_dir: "/s/c1", status: "running" };

test.for([
  "child = await rlm",
  "child = await rlm.run",
  "import rlm\nchild = await rlm",
  "from rlm import rlm\nchild = await rlm",
])("%j starts a subagent", async (start, { provision }) => {
  const { handler, payloads } = recordingHandler({ ...CHILD, newer_field: 1 });
  const python = provision({ hostHandlers: { "rlm.run": handler } });
  await run(python, `${start}('p', name='scout')`);
  expect(payloads).toEqual([{ prompt: "p", kwargs: { name: "scout" } }]);
  const fields = "child.rlm_child_id, child.name, (child.session_dir / 'log').as_posix(), child.model";
  expect(await fetchValue(python, fields)).toEqual(["c1", "scout", "/s/c1/log", "m"]);
});

test.for<[string, object]>([
  ["", { query: "", limit: 8 }],
  ["'mini', limit=2", { query: "mini", limit: 2 }],
])("find_models(%s) gives models with attributes", async ([words, payload], { provision }) => {
  const { handler, payloads } = recordingHandler({ models: [{ provider: "p", id: "i", name: "n", selector: "p/i" }] });
  const python = provision({ hostHandlers: { "rlm.find_models": handler } });
  const models = `[(m.provider, m.id, m.name, m.selector) for m in await rlm.find_models(${words})]`;
  expect(await fetchValue(python, models)).toEqual([["p", "i", "n", "p/i"]]);
  expect(payloads).toEqual([payload]);
});

test("list_subagents gives None for the ids that a subagent lacks", async ({ provision }) => {
  const subagents = [SUBAGENT, { ...SUBAGENT, session_id: "s", active_session_id: "a" }];
  const python = provision({ hostHandlers: { "rlm.list_subagents": async () => ({ subagents }) } });
  const fields =
    "s.rlm_child_id, s.session_name, s.session_dir.as_posix(), s.status, s.session_id, s.active_session_id";
  expect(await fetchValue(python, `[(${fields}) for s in await rlm.list_subagents()]`)).toEqual([
    ["c1", "scout", "/s/c1", "running", null, null],
    ["c1", "scout", "/s/c1", "running", "s", "a"],
  ]);
});

test.for(["'c1'", "await rlm('p')"])("delete_subagent(%s) sends the id", async (target, { provision }) => {
  const { handler, payloads } = recordingHandler({ subagent: SUBAGENT });
  const python = provision({ hostHandlers: { "rlm.delete_subagent": handler, "rlm.run": async () => CHILD } });
  expect(await evaluate(python, `(await rlm.delete_subagent(${target})).session_name`)).toBe("'scout'");
  expect(payloads).toEqual([{ target: "c1" }]);
});

test.for<[string, unknown, string]>([
  ["run('p')", { rlm_child_id: "c1" }, "name"],
  ["run('p')", null, "rlm_child_id"],
  ["find_models()", [], "models"],
  ["list_subagents()", { subagents: [{}] }, "rlm_child_id"],
])("rlm.%s names what the reply %j lacks", async ([call, reply, key], { provision }) => {
  const python = provision({ hostHandlers: { [`rlm.${call.split("(")[0]}`]: async () => reply } });
  expect(await failure(python, `await rlm.${call}`)).toMatch(new RegExp(`^RuntimeError: .*no '${key}'`));
});

test.for([
  "import rlm\nall(map(callable, [rlm.rlm, rlm.bash, rlm.host_request, rlm.emit]))",
  "import rlm.mcp\ncallable(rlm.mcp.call_tool)",
  "from rlm.mcp import McpToolError\nMcpToolError is mcp.McpToolError",
  "from rlm import bash as theirs\n(await theirs('exit 3')).exit_code == 3",
  "import importlib.util\nimportlib.util.find_spec('rlm') is not None",
])("%j works in a fresh kernel", async (code, { python }) => {
  expect(await evaluate(python, code)).toBe("True");
});
