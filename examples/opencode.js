// A plugin for opencode: copy it to `.opencode/plugins/python.js`. Run by itself, it plays opencode's part.
import { fileURLToPath } from "node:url";
import { pythonKernels } from "ipython-provisioner";
import { NotebookTool } from "ipython-provisioner/tools";

export const PythonPlugin = async () => ({
  tool: { notebook: NotebookTool },
  dispose: () => pythonKernels.shutdownAll(),
});

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const plugin = await PythonPlugin();
  const ctx = { sessionID: "demo", abort: new AbortController().signal, ask: async () => {}, metadata() {} };
  for (const code of ["prices = [3, 4, 5]", "sum(prices)"]) {
    const { title, output } = await plugin.tool.notebook.execute({ code }, ctx);
    console.log(`${title}: ${output}`);
  }
  await plugin.dispose();
}
