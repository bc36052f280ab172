import { version } from "../../common/version.js";
import type { Command } from "../command.js";
import { kernelSetup, startFlags } from "../kernel-flags.js";
import { stdout } from "../streams.js";
import { checkAddon, checkPython, checkUv } from "./engine.js";
import type { Finding } from "./finding.js";
import { checkSandbox } from "./sandbox.js";

const COLUMN = 9;

export const doctor: Command = {
  name: "doctor",
  summary: "Say which addon, Python, uv and sandbox are found, and how to mend what is missing",
  flags: startFlags,

  async main(values) {
    const setup = kernelSetup(values);
    const runtime = process.versions.bun ? `Bun ${process.versions.bun}` : `Node ${process.versions.node}`;
    stdout.write(`ipython-provisioner ${version} on ${runtime}, ${process.platform}-${process.arch}\n\n`);

    const hasAddon = report("addon", checkAddon());
    const runsCells = hasAddon && report("python", await checkPython(setup));
    if (hasAddon) report("uv", checkUv(setup));
    if (hasAddon) report("sandbox", await checkSandbox(setup));
    stdout.write(runsCells ? "\nCells can run.\n" : "\nCells cannot run.\n");
    return runsCells ? 0 : 1;
  },
};

/** Prints a finding, and says whether cells can run in spite of it. */
function report(subject: string, { verdict, text, hint }: Finding): boolean {
  const lines = hint ? `${text}\nhint: ${hint}` : text;
  const indented = lines.replaceAll("\n", `\n${" ".repeat(2 * COLUMN)}`);
  stdout.write(`${subject.padEnd(COLUMN)}${verdict.padEnd(COLUMN)}${indented}\n`);
  return verdict !== "failed";
}
