// Every CodeMode of a test is made here, in this process or in a child host. To run the suite another way (in a
// sandbox), change `suiteOptions`.
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";
import { CodeMode, type CodeModeOptions } from "ipython-provisioner/code-mode";

const ENTRY = pathToFileURL(createRequire(import.meta.url).resolve("ipython-provisioner/code-mode")).href;

/** Laid under each test's own options. Child hosts receive it as JSON. */
const suiteOptions: CodeModeOptions = {};

const optionsIn = (dir: string): CodeModeOptions => ({ cwd: dir, outputDir: dir, ...suiteOptions });

export const createCodeMode = (dir: string, options: CodeModeOptions = {}): CodeMode =>
  new CodeMode({ ...optionsIn(dir), ...options });

/** Source for a child host or a worker, which defines the same factory as `open(options)`. */
export const factorySource = (dir: string): string => `
  import { CodeMode } from ${JSON.stringify(ENTRY)};
  const open = (options) => new CodeMode({ ...${JSON.stringify(optionsIn(dir))}, ...options });
`;
