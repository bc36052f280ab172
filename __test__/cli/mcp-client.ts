import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import type { RequestOptions } from "@modelcontextprotocol/sdk/shared/protocol.js";
import type { CallToolResult, ImageContent } from "@modelcontextprotocol/sdk/types.js";
import { deferred, tempVariables, whenReady } from "../support/index.js";
import { cleanUps, MAIN } from "./support.js";

export interface Answer {
  text: string;
  images: ImageContent[];
  isError: boolean;
}

const INTRODUCTION = /^\[Python \d.*\]\n/gm;
const RUNNING = /\n?\[running\] .*$/;
/** The line about the empty files with which a test lets a long cell go on. */
const GATES = /\n?\[files\] Created (`\w+` \(0 B\)(, )?)+\.$/;

export const isRunning = ({ text }: Answer): boolean => RUNNING.test(text);

/** The official client, connected to the built server. */
export class Connection {
  readonly client = new Client({ name: "test", version: "1.0.0" });
  /** The lines that named the interpreter, which are taken out of the answers. */
  readonly introductions: string[] = [];

  static open(dir: string, ...flags: string[]): Promise<Connection> {
    return new Connection().connect(dir, ...flags);
  }

  async connect(dir: string, ...flags: string[]): Promise<Connection> {
    const env = { ...process.env, ...tempVariables(dir) } as Record<string, string>;
    const args = [MAIN, "mcp", ...flags];
    cleanUps.push(() => this.client.close());
    await this.client.connect(new StdioClientTransport({ command: process.execPath, args, cwd: dir, env }));
    return this;
  }

  get pid(): number {
    return (this.client.transport as StdioClientTransport).pid as number;
  }

  async call(name: string, input?: Record<string, unknown>, options?: RequestOptions): Promise<Answer> {
    const result = (await this.client.callTool({ name, arguments: input }, undefined, options)) as CallToolResult;
    const text = result.content.flatMap((part) => (part.type === "text" ? part.text.trimEnd() : [])).join("\n");
    this.introductions.push(...(text.match(INTRODUCTION) ?? []).map((line) => line.trim()));
    return {
      text: text.replace(INTRODUCTION, ""),
      images: result.content.filter((part) => part.type === "image"),
      isError: result.isError ?? false,
    };
  }

  python(code: string, options?: RequestOptions): Promise<Answer> {
    return this.call("python", { code }, options);
  }

  /** Resolves once progress has shown the line "ready", while the call is still open. */
  async startCell(code: string): Promise<{ answer: Promise<Answer>; cancel: () => void }> {
    const [stop, ready] = [new AbortController(), deferred()];
    const hear = whenReady(ready.resolve);
    const answer = this.python(code, { signal: stop.signal, onprogress: ({ message = "" }) => hear(message) });
    await Promise.race([ready.promise, answer.then(({ text }) => Promise.reject(new Error(`Ended early: ${text}`)))]);
    return { answer, cancel: () => stop.abort() };
  }

  /** Calls `wait` until the work has ended or `enough` has been shown. Gives all that the replies showed. */
  async follow(first: Answer | Promise<Answer>, enough?: string): Promise<Answer> {
    const answers = [await first];
    const shown = () => answers.flatMap(({ text }) => text.replace(RUNNING, "").replace(GATES, "") || []).join("\n");
    for (;;) {
      const last = answers.at(-1) as Answer;
      if (!isRunning(last) || (enough && shown().includes(enough))) {
        return { text: shown(), images: answers.flatMap(({ images }) => images), isError: last.isError };
      }
      answers.push(await this.call("wait"));
    }
  }
}
