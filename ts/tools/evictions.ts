import type { IpythonKernelProvisioner } from "../index.js";

/** Conversations never say that they are over, so the ones that have been silent longest are forgotten. */
export const MAX_CONVERSATIONS = 10_000;

/** Notices when a conversation's cell ran in another kernel than its last. The manager does not report evictions. */
export class Evictions {
  /** The provisioner that ran each conversation's last cell, longest silent first. */
  readonly #owners = new Map<string, string>();

  /** Gives a notice if the conversation lost everything. A partial loss has names, and is in the cell's `restart`. */
  review(sessionId: string, provisioner: IpythonKernelProvisioner): string | undefined {
    const { owner } = provisioner.captureKernelState().snapshot;
    const previous = this.#owners.get(sessionId);
    this.#owners.delete(sessionId);
    this.#owners.set(sessionId, owner);
    const [oldest = ""] = this.#owners.keys();
    if (this.#owners.size > MAX_CONVERSATIONS) this.#owners.delete(oldest);

    if (owner === previous || previous === undefined || provisioner.lastRestore) return undefined;
    return "[state] This cell ran in a new kernel, as the last one was shut down. Earlier variables and imports are gone.";
  }
}
