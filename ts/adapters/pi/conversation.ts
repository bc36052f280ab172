// A pi conversation is a tree that can be resumed, forked and rewound, and pi need not tell extensions when it is.
//
// Invariant: a cell sees what the cells above it on its own branch left, and nothing from any other. So each call adds
// a mark (a session entry that names a store and a cell), and the next starts from the last mark on its branch. Only
// the session that made a store continues it, and only from its end; any other start gets a copy, up to the mark.
//
// What can still fail: the snapshot of an old mark may have been collected. The model is then told.

import { randomBytes } from "node:crypto";
import { join } from "node:path";
import type { ExtensionToolContext } from "@earendil-works/pi-coding-agent";
import { hidingStores } from "../../kernel/confinement.js";
import { loadAddon } from "../../native/addon.js";
import type * as Rust from "../../native/generated/kernel.js";
import { logging } from "../../native/log.js";
import type { IpythonToolInput } from "../../tools/ipython-types.js";
import type { Previews } from "../../tools/previews.js";
import { holderOf, isDisposed, SessionKernel } from "./kernel.js";
import { folderOf, lastMark, type Mark, sameMark } from "./marks.js";
import type { PythonExtensionOptions } from "./options.js";
import { rootOf } from "./roots.js";

/** A kernel, and the point in the conversation whose state it holds. */
interface Position {
  kernel: SessionKernel;
  session: string;
  store: string;
  /** The session entry that records its present state. */
  mark: Mark | undefined;
  /** The last cell that its state includes. */
  cell: number;
  /**
   * Whether the store is new, or a cell has run on it here, which locks it. Until then another process may add to the
   * store, so each call must look at it again.
   */
  ownsStore: boolean;
  /** Tells the model, with the next result, of state that could not be restored. */
  notice: string | undefined;
}

/** Runs the calls of one session, each on the state of its branch. */
export class Conversation {
  readonly #options: PythonExtensionOptions;
  readonly #record: (mark: Mark) => void;
  #position: Position | undefined;

  constructor(options: PythonExtensionOptions, record: (mark: Mark) => void) {
    this.#options = options;
    this.#record = record;
  }

  async execute(
    id: string,
    input: IpythonToolInput,
    signal: AbortSignal | undefined,
    previews: Previews,
    ctx: ExtensionToolContext,
  ) {
    const position = await this.#follow(ctx);
    const result = await position.kernel.execute(id, input, signal, previews, ctx);
    if (isDisposed(ctx)) return result;

    const cell = Math.max(result.details.executionCount ?? 0, position.cell);
    const undos = cell > position.cell ? 0 : (position.mark?.undos ?? 0) + (input.undo ? 1 : 0);
    // A call that was aborted before it began has changed nothing.
    if (cell > position.cell || input.undo) {
      position.cell = cell;
      position.ownsStore = true;
      position.mark = { session: position.session, store: position.store, cell, undos };
      this.#record(position.mark);
    }

    const [first] = result.content;
    if (position.notice && first?.type === "text") {
      first.text = `<ipython_kernel_reset>\n${position.notice}\n</ipython_kernel_reset>\n${first.text}`;
      position.notice = undefined;
    }
    return result;
  }

  async save(): Promise<void> {
    await this.#position?.kernel.save();
  }

  async close(): Promise<void> {
    await this.#position?.kernel.close();
  }

  async #follow(ctx: ExtensionToolContext): Promise<Position> {
    const mark = lastMark(ctx.sessionManager.getBranch());
    if (this.#position?.ownsStore && !this.#position.kernel.isClosed && sameMark(this.#position.mark, mark))
      return this.#position;
    await this.close();
    this.#position = await this.#open(mark, ctx);
    return this.#position;
  }

  async #open(mark: Mark | undefined, ctx: ExtensionToolContext): Promise<Position> {
    const session = ctx.sessionManager.getSessionId();
    const root = rootOf(ctx, this.#options.snapshotRoot);
    const position = (store: string, cell: number, notice?: string): Position => {
      const options = hidingStores(this.#options, root);
      const kernel = new SessionKernel(join(root, folderOf({ session, store })), options, ctx);
      return { kernel, session, store, mark, cell, notice, ownsStore: store !== mark?.store };
    };
    const fresh = randomBytes(4).toString("hex");
    if (!mark) return position(fresh, 0);

    const source = join(root, folderOf(mark));
    const end = lastMark(ctx.sessionManager.getEntries(), (each) => folderOf(each) === folderOf(mark));
    const isOwnEnd = mark.session === session && sameMark(mark, end);
    // If the save fails, the model learns below which cells are missing.
    await (isOwnEnd ? holderOf(source)?.close() : holderOf(source)?.save())?.catch(logging("save the branch's state"));

    const target = join(root, folderOf({ session, store: fresh }));
    const at = JSON.stringify({ cell: mark.cell, hasUndone: mark.undos > 0, isLast: isOwnEnd } satisfies Rust.Mark);
    const branch: Rust.Branch | null = JSON.parse(await loadAddon().branchStore(source, at, target));
    if (!branch) return position(fresh, 0, NOT_KEPT);
    if (!branch.isNew) return position(mark.store, branch.cell);
    return position(fresh, branch.cell, branch.cell < mark.cell ? behind(mark.cell - branch.cell) : undefined);
  }
}

const NOT_KEPT =
  "The Python state at this point of the conversation is no longer kept, so this cell ran in an empty kernel. " +
  "Define again whatever you need from earlier cells.";

const behind = (cells: number) =>
  `The Python state was restored without the effects of the last ${cells === 1 ? "cell" : `${cells} cells`} ` +
  "before this one, which had not been saved.";
