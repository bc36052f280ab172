import type { CodemodeGlobal, CodemodeTool, CodemodeToolResult } from "ipython-provisioner/code-mode";
import { waitUntil } from "../support/wait.js";

export const said = (text: string): CodemodeToolResult => ({ output: [{ type: "text", text }] });

export interface Launch {
  name: string;
  text: string | undefined;
  signal: AbortSignal;
  idempotencyKey?: string;
  finish(): void;
}

/** The tools `read` (safe) and `write` (unsafe) and the global `ask`. Each gives back its `text`. */
export class Kit {
  readonly launches: Launch[] = [];
  /** While this is set, a call whose text starts with `held` waits for its `finish()`. */
  isHolding = true;

  readonly tools: CodemodeTool[] = [
    { name: "read", replay: "safe", execute: (args, context) => this.#launch("read", args, context).then(said) },
    { name: "write", execute: (args, context) => this.#launch("write", args, context).then(said) },
  ];

  readonly globals: CodemodeGlobal[] = [
    { name: "ask", execute: (args, context) => this.#launch("ask", args, context) },
  ];

  /** Each launch as `name text`. */
  get log(): string[] {
    return this.launches.map(({ name, text }) => `${name} ${text}`);
  }

  async launched(text: string): Promise<Launch> {
    const find = () => this.launches.findLast((launch) => launch.text === text);
    await waitUntil(() => find() !== undefined, `a call with the text ${text}`);
    return find() as Launch;
  }

  #launch(name: string, args: { text?: string } | undefined, context: { signal: AbortSignal }): Promise<string> {
    return new Promise((resolve) => {
      const finish = () => resolve(args?.text ?? "");
      this.launches.push({ name, text: args?.text, ...context, finish });
      if (!(this.isHolding && args?.text?.startsWith("held"))) finish();
    });
  }
}
