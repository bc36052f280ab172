import { resolve } from "node:path";
import type { HostRequestHandlers, IpythonKernelProvisioner } from "../../index.js";
import type { Source } from "./source.js";

const PROGRAM = '__import__("_ipython_provisioner.script.program", fromlist=["start"])';
const CALLS_MAGICS = /\bget_ipython\(\)\.(run_line_magic|run_cell_magic|magic|system|getoutput)\(/;

/** Python that ends the program as the interpreter would: it joins its threads and runs its exit handlers. */
export const EXIT_STEPS = [`${PROGRAM}.join_threads()`, `${PROGRAM}.run_exit_handlers()`];

/** Python that gives the cells what a program expects: its arguments, its neighbouring modules, its path and stdin. */
export function startCode({ path, kind, bytes }: Source, args: string[]): string {
  const hasMagics = kind === "notebook" || CALLS_MAGICS.test(bytes.toString("latin1"));
  const flags = [kind === "script", hasMagics].map((flag) => (flag ? "True" : "False"));
  return `${PROGRAM}.start(${JSON.stringify([path, ...args])}, ${JSON.stringify(resolve(path))}, ${flags.join()})`;
}

/** The text of a script that declares its encoding. Python decodes it, since it knows many that Node does not. */
export async function decodeInKernel(python: IpythonKernelProvisioner, source: Source): Promise<string> {
  let json = "";
  const { error } = await python.execute(`${PROGRAM}.print_source("${source.bytes.toString("base64")}")`, {
    onStream: (chunk, name) => {
      if (name === "stdout") json += chunk;
    },
  });
  if (error) throw source.refuse(error.evalue, "correct its coding line, or save it again in that encoding");
  return JSON.parse(json);
}

/** Hands this process's stdin to the kernel, a piece for each request. It is not opened before the first. */
export class Stdin {
  #pieces: AsyncIterator<Buffer> | undefined;

  readonly handlers: HostRequestHandlers = {
    "run.stdin": async () => {
      this.#pieces ??= process.stdin[Symbol.asyncIterator]();
      const { done, value } = await this.#pieces.next();
      return { data: done ? "" : value.toString("base64") };
    },
  };

  /** An open stdin would keep this process alive. */
  close(): void {
    if (this.#pieces) process.stdin.destroy();
  }
}
