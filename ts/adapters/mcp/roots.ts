import { statSync } from "node:fs";
import { fileURLToPath } from "node:url";
import {
  CLIENT_CAPABILITIES_META_KEY,
  type ClientCapabilities,
  type InputRequiredResult,
  inputRequired,
  inputResponse,
  type McpServer,
  type ServerContext,
} from "@modelcontextprotocol/server";
import { LONGEST_TIMER_MS, unlessAborted, withDeadline } from "../../common/waiting.js";
import { logging } from "../../native/log.js";

const ANSWER_WAIT_MS = 5000;

/** Finds out which folder the client works in. It is asked once, since a kernel cannot move to another project. */
export class Roots {
  /** The client's first root that is a folder here, if it has one. */
  readonly folder: Promise<string | undefined>;
  #choose!: (roots?: { uri: string }[]) => void;
  #hasAsked = false;

  constructor() {
    this.folder = new Promise((resolve) => {
      this.#choose = (roots = []) => resolve(roots.map(({ uri }) => folderAt(uri)).find(Boolean));
    });
  }

  /** Before the protocol of 2026, a server sends its own request, once the client has introduced itself. */
  async ask({ server }: McpServer): Promise<void> {
    if (this.#hasAsked) return;
    this.#hasAsked = true;
    // The SDK's own timer would count a pause of this process.
    const list = (signal: AbortSignal) => server.listRoots(undefined, { signal, timeout: LONGEST_TIMER_MS });
    const listing = server.getClientCapabilities()?.roots && withDeadline(ANSWER_WAIT_MS, list);
    const listed = await listing?.catch(logging("list the client's roots"));
    this.#choose(listed?.roots);
  }

  /** Since then, it answers a call with the question, and the client makes the call again. Gives that answer, if any. */
  askInCall(server: McpServer, { mcpReq }: ServerContext): InputRequiredResult | undefined {
    const response = inputResponse(mcpReq.inputResponses, "roots");
    if (response.kind === "roots") this.#choose(response.roots);
    const envelope = mcpReq.envelope as Record<string, ClientCapabilities | undefined> | undefined;
    if (this.#hasAsked || !envelope?.[CLIENT_CAPABILITIES_META_KEY]?.roots) return void this.ask(server);
    this.#hasAsked = true;
    withDeadline(ANSWER_WAIT_MS, (signal) => unlessAborted(this.folder, signal)).catch(() => this.#choose());
    return inputRequired({ inputRequests: { roots: inputRequired.listRoots() } });
  }
}

function folderAt(uri: string): string | undefined {
  try {
    return statSync(fileURLToPath(uri)).isDirectory() ? fileURLToPath(uri) : undefined;
  } catch {
    return undefined; // It is on another machine, or no file at all.
  }
}
