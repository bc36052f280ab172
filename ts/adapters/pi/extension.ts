import type { ExtensionAPI, ExtensionContext, ToolDefinition } from "@earendil-works/pi-coding-agent";
import { textBlock } from "../../common/blocks.js";
import { describeKernel } from "../../tools/description.js";
import { createIpythonToolDefinition } from "../../tools/ipython.js";
import type { IpythonToolInput } from "../../tools/ipython-types.js";
import { Previews } from "../../tools/previews.js";
import { Conversation } from "./conversation.js";
import { withHarnessTools } from "./harness-tools.js";
import { MARK } from "./marks.js";
import { type PythonExtensionOptions, toolOptionsIn, withDefaults } from "./options.js";

/** Makes an extension for pi that adds the tool `ipython`. Python starts at a conversation's first cell. */
export function createPythonExtension(options: PythonExtensionOptions = {}): (pi: ExtensionAPI) => void {
  const checked = withDefaults(options);
  return (pi) => register(pi, checked);
}

/** The extension with the default options. */
export function pythonExtension(pi: ExtensionAPI): void {
  createPythonExtension()(pi);
}

function register(pi: ExtensionAPI, options: PythonExtensionOptions): void {
  // Nothing here relies on `session_start`, which a program that embeds pi need not emit.
  const conversations = new Map<string, Conversation>();
  const conversationOf = ({ sessionManager }: ExtensionContext): Conversation => {
    const id = sessionManager.getSessionId();
    const conversation = conversations.get(id) ?? new Conversation(options, (mark) => pi.appendEntry(MARK, mark));
    conversations.set(id, conversation);
    return conversation;
  };

  // Only for its texts and parameters: it never starts a kernel.
  const { name, label, description, promptSnippet, parameters, executionMode } = createIpythonToolDefinition(
    ".",
    toolOptionsIn(options),
  );
  const tool: ToolDefinition = {
    name,
    label,
    description,
    promptSnippet,
    parameters,
    executionMode,
    // A cell that called this tool would wait for itself.
    exposure: "model-only",
    prepareLoadout({ callable }) {
      if (!options.harnessTools || callable.length === 0) return undefined;
      const reach = withHarnessTools(options, callable, () => undefined);
      return { descriptions: { [name]: describeKernel({ ...options, ...reach }) } };
    },
    async execute(id, input, signal, onUpdate, ctx) {
      const previews = new Previews(({ status, text }) =>
        onUpdate?.({ content: [textBlock(text)], details: { status: status === "starting" ? status : "ok" } }),
      );
      try {
        return await conversationOf(ctx).execute(id, input as IpythonToolInput, signal, previews, ctx);
      } finally {
        previews.end();
      }
    },
  };
  pi.registerTool(tool);

  // Once `prompt()` has resolved, a host may dispose of the session and exit without another turn of the event loop.
  pi.on("agent_end", (_event, ctx) => conversationOf(ctx).save());
  pi.on("session_shutdown", (_event, ctx) => conversationOf(ctx).close());
}
