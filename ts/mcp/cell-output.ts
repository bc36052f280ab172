import { type ExecuteOptions, type ExecuteResult, formatForModel } from "../index.js";
import { joinReplies, type Reply, say } from "./reply.js";
import { Unread } from "./unread.js";

/** The cell's last reply tells of a restart in full, so an earlier one must not tell of it too. */
const RESTART_NOTICE = /^\[The Python kernel was restarted\b.*\]\n/;

/** Divides one cell's output among the replies that it lasts for. */
export class CellOutputs {
  readonly #unread = new Unread();
  #isDivided = false;

  listeners(show: (text: string) => void): ExecuteOptions {
    let isFirst = true;
    return {
      onStream: (chunk, name) => {
        const text = isFirst && name === "stderr" ? chunk.replace(RESTART_NOTICE, "") : chunk;
        isFirst = false;
        if (text) this.#unread.add({ type: "stream", name, data: { "text/plain": text } });
        show(chunk);
      },
      onDisplay: (output) => this.#unread.add(output),
    };
  }

  /** What has come since the last reply, while the cell runs. */
  take(): Reply | undefined {
    const outputs = this.#unread.take();
    if (outputs.length === 0) return undefined;
    this.#isDivided = true;
    return toReply({ status: "ok", stdout: "", stderr: "", durationMs: 0, executionCount: 0, outputs });
  }

  /** The cell's result, without what earlier replies have shown. */
  finish(result: ExecuteResult): Reply {
    if (!this.#isDivided) return toReply(result);
    const { outputs, attachments = [], fullOutputPath } = result;
    const displayed = new Set(outputs.flatMap((each) => (each.type === "display" ? Object.values(each.data) : [])));
    const reply = toReply({
      ...result,
      outputs: [...this.#unread.take(), ...outputs.filter(({ type }) => type === "result" || type === "error")],
      attachments: attachments.filter(({ data }) => !displayed.has(data)),
    });
    if (!this.#unread.hasOverflowed || !fullOutputPath || reply.text.includes(fullOutputPath)) return reply;
    return joinReplies(reply, { ...say(`[full output: ${fullOutputPath}]`), isError: reply.isError });
  }
}

const toReply = (result: ExecuteResult): Reply => ({ ...formatForModel(result), isError: result.status !== "ok" });
