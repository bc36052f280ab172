import { randomUUID } from "node:crypto";
import type { ErrorCode } from "../common/error-codes.js";
import { failure } from "../common/errors.js";
import { loadAddon } from "../native/addon.js";
import type { NativeProvisioner } from "../native/binding.js";
import { Transfer } from "../values/transfer.js";
import type { FileSource } from "./files.js";

/** The host opens them itself, so this needs no kernel, and waits for no cell. */
export const localFiles = (native: NativeProvisioner): FileSource => ({
  list: (folder, isRecursive) => loadAddon().listFiles(native, folder, isRecursive),
  open: (path) => loadAddon().openFile(native, path),
  create: (path) => loadAddon().createFile(native, path),
});

/** What is needed of a kernel on another machine. */
export interface RemoteKernel {
  invoke(name: string, argument: unknown, transfer?: Transfer): Promise<unknown>;
  list(folder: string, isRecursive: boolean): Promise<string>;
}

/** The kernel opens them, in `prelude/remote_files.py`. Each step is a request of its own, between the cells. */
export function remoteFiles(kernel: RemoteKernel): FileSource {
  async function ask<Value>(name: string, order: object, transfer?: Transfer): Promise<Value> {
    const answer = await kernel.invoke(`remote_files.${name}`, order, transfer);
    const { value, code, cause } = answer as { value: Value; code?: ErrorCode; cause: string };
    if (code) throw failure(code, cause);
    return value;
  }

  async function read(path: string, offset: number, bytes: number) {
    const transfer = new Transfer();
    const file = await ask<{ size: number; identity: string }>("read", { path, offset, bytes }, transfer);
    return { ...file, piece: Buffer.from((transfer.received as Uint8Array).buffer) };
  }

  return {
    list: async (path, isRecursive) => kernel.list(await ask("resolve_folder", { path }), isRecursive),
    async open(path) {
      const { size, identity } = await read(path, 0, 0);
      let offset = 0;
      return {
        size,
        async read(bytes) {
          const next = await read(path, offset, bytes);
          if (next.identity !== identity) throw failure("FILE_FAILED", "it was replaced while it was being read");
          offset += next.piece.length;
          return next.piece;
        },
        close() {},
      };
    },
    async create(path) {
      const label = randomUUID();
      await ask("write", { path, label, step: "create" });
      return {
        write: (piece) => ask("write", { path, label, step: "append" }, Transfer.of(piece, "content")),
        close: (isWhole) => ask("write", { path, label, step: isWhole ? "publish" : "discard" }),
      };
    },
  };
}
