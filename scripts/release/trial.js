// A user's program, which the tests and the workflow copy into a project that has installed the package.
// It has no top-level `await`, so that it can be bundled as CommonJS too.
import assert from "node:assert/strict";
import { IpythonKernelProvisioner } from "ipython-provisioner";
import { CodeMode } from "ipython-provisioner/code-mode";
import { NotebookTool } from "ipython-provisioner/tools";

async function runCells() {
  const python = new IpythonKernelProvisioner(process.cwd());
  try {
    assert.equal((await python.execute("answer = 6 * 7\n!echo shell")).stdout.trimEnd(), "shell");
    const stop = new AbortController();
    const endless = "import time\nprint('go')\nwhile True: time.sleep(0.01)";
    const aborted = await python.execute(endless, { signal: stop.signal, onStream: () => stop.abort() });
    assert.equal(aborted.status, "aborted");
    console.log("cell", (await python.execute("answer")).result);
  } finally {
    await python.dispose();
  }
}

async function runScripts() {
  const execute = () => ({ output: [{ type: "text", text: "42" }] });
  const tools = [{ name: "answer", parameters: { type: "object" }, execute }];
  const codeMode = new CodeMode({ tools, journal: "runs.sqlite" });
  try {
    for (const language of ["javascript", "python"]) {
      const { content } = await codeMode.run("text(await tools.answer())", { language });
      assert.equal(content[1]?.text, "42", JSON.stringify(content));
      console.log(language, content[1].text);
    }
  } finally {
    await codeMode.close();
  }
}

async function main() {
  await runCells();
  await runScripts();
  // Zod is loaded on demand, which a bundle must survive.
  console.log("zod", NotebookTool.args.timeout.parse(42));
}

main().catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
