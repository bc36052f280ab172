import { messageFor } from "../common/explanation.js";
import { version } from "../common/version.js";
import { type Command, milliseconds } from "./command.js";
import { FLAG_NAMES, kernelFlags, kernelSetup } from "./kernel-flags.js";

/** Clients give up on a call at 60 s. */
const REPLY_AFTER_MS = 45_000;

export const mcp: Command = {
  name: "mcp",
  summary: "Serve a Python kernel to an MCP client, over stdin and stdout",
  flags: [
    ...kernelFlags,
    {
      name: "reply-after",
      value: "SECONDS",
      help: `Give the output so far when a call has taken this long (default: ${REPLY_AFTER_MS / 1000})`,
    },
  ],

  async main(values) {
    const replyAfterMs = milliseconds(values, "reply-after") ?? REPLY_AFTER_MS;
    const setup = kernelSetup(values);
    // Imported here, since the MCP SDK takes longer to load than the other commands take to run.
    const { serve } = await import("../adapters/mcp/serve.js");
    await serve({
      ...setup,
      followsRoots: !values.cwd,
      version,
      replyAfterMs,
      explain: (error) => messageFor(error, FLAG_NAMES),
    });
    // Exit now: a pending write to a client that has stopped reading would keep this process alive.
    process.exit(0);
  },
};
