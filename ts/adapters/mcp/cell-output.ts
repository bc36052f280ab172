import type { ExecuteResult } from "../../index.js";
import { type AdapterExecuteOptions, onNotice } from "../../kernel/client.js";
import { destinationOf } from "../../kernel/output-folders.js";
import { type DisplayOutput, imageIn } from "../../kernel/outputs.js";
import { hasSucceeded, neverRan, toExecuteResult } from "../../kernel/result.js";
import { loadAddon } from "../../native/addon.js";
import type { NativeCapture } from "../../native/binding.js";
import type { CellResult, Part } from "../../native/generated/kernel.js";
import { formatForTool, textOf } from "../../report/format.js";
import type { Reply } from "./reply.js";

/** Divides one cell's output among the replies that it lasts for. */
export class CellOutputs {
  readonly #outputFolder: string;
  /** What has come since the last reply. */
  readonly #unread: NativeCapture;
  #isDivided = false;

  constructor(outputFolder: string) {
    this.#outputFolder = outputFolder;
    this.#unread = new (loadAddon().NativeCapture)(destinationOf(outputFolder));
  }

  listeners(show: (text: string) => void): AdapterExecuteOptions {
    return {
      onStream: (chunk, name) => {
        this.#unread.write(name === "stderr", chunk);
        show(chunk);
      },
      [onNotice]: (text, kind) => {
        // The cell's last reply reports a restart in full, so an earlier one must not report it too.
        if (kind !== "restarted") this.#unread.write(true, text);
        show(text);
      },
      onDisplay: (output) => this.#display(output),
    };
  }

  /** What has come since the last reply, while the cell runs. */
  take(): Promise<Reply> | undefined {
    const unread = this.#takeUnread();
    if (unread.outputs.length === 0) return undefined;
    this.#isDivided = true;
    return toReply(unread);
  }

  /** The cell's result, without what earlier replies have shown. */
  finish(result: ExecuteResult): Promise<Reply> {
    if (!this.#isDivided) return toReply(result);
    const { outputs, attachments = [] } = result;
    // A value that the engine has cut has its file. Any other belongs in the file of this reply.
    const values = outputs.filter((output) => output.type === "result");
    for (const value of values) if (!value.cut) this.#display(value);
    const displayed = new Set(outputs.flatMap((each) => ("data" in each ? Object.values(each.data) : [])));
    return toReply({
      ...result,
      outputs: [...this.#takeUnread().outputs, ...values.filter(({ cut }) => cut)],
      attachments: attachments.filter(({ data }) => !displayed.has(data)),
    });
  }

  /** Deletes the file of any output that no reply has named. */
  close(): void {
    this.#unread.clear();
  }

  /** Keeps only the forms that a model is shown. */
  #display({ data, cut }: Omit<DisplayOutput, "type">): void {
    const image = imageIn(data);
    this.#unread.display([
      { mime: "text/plain", content: textOf(data), isJson: false, cut },
      ...(image ? [{ mime: image.mimeType, content: image.data, isJson: false }] : []),
    ] satisfies Part[]);
  }

  #takeUnread(): ExecuteResult {
    const unread = this.#unread.take() as Pick<CellResult, "outputs" | "notices">;
    return toExecuteResult({
      ...neverRan(),
      ...unread,
      status: "ok",
      outputFolder: this.#outputFolder,
    } as CellResult);
  }
}

async function toReply(result: ExecuteResult): Promise<Reply> {
  return { ...(await formatForTool(result)), isError: !hasSucceeded(result) };
}
