import * as check from "../common/checks.js";
import type * as Rust from "../native/generated/code-mode.js";
import type { Input } from "../native/input.js";
import type { CodemodeGlobal, CodemodeNamespace, CodemodeTool } from "./types.js";

/** The names that are built into scripts, in either language. */
const TAKEN = new Set(
  `tools ALL_TOOLS text console image exit store load searchTools describeTool describeNamespace search_tools
  describe_tool describe_namespace print ToolError asyncio undefined globalThis`.split(/\s+/),
);

export const checkName = check.expecting("a non-empty string", (value) => check.isSystemText(value) && value !== "");

/** An array of objects that have these fields, and names that differ. */
function namedList<Member>(checks: Record<keyof Member, check.Check>): check.Check {
  return (list, listName) => {
    const seen = new Set<unknown>();
    check.arrayOf((member, memberName) => {
      check.object(member, memberName);
      const fields = member as Record<string, unknown>;
      for (const [key, each] of Object.entries<check.Check>(checks)) each(fields[key], `${memberName}.${key}`);
      check.expecting("unlike the other names", (value) => !seen.has(value))(fields.name, `${memberName}.name`);
      seen.add(fields.name);
    })(list, listName);
  };
}

export const checkTools = namedList<CodemodeTool>({
  name: checkName,
  description: check.optional(check.string),
  parameters: check.optional(check.object),
  execute: check.callback,
  replay: check.optional(check.oneOf("safe", "unsafe")),
  deferred: check.optional(check.boolean),
  structuredOutputSchema: check.optional(check.object),
});

export const checkGlobals = namedList<CodemodeGlobal>({
  name: check.expecting(
    "an identifier that scripts do not have already",
    (value) => typeof value === "string" && /^[A-Za-z_]\w*$/.test(value) && !TAKEN.has(value),
  ),
  execute: check.callback,
});

export const checkNamespaces = namedList<CodemodeNamespace>({
  name: checkName,
  description: check.optional(check.string),
  prefix: check.string,
});

export function nativeCatalogue(
  tools: readonly CodemodeTool[],
  globals: readonly CodemodeGlobal[],
  namespaces: readonly CodemodeNamespace[],
): Input<Rust.Catalogue> {
  return {
    tools: tools.map((tool) => ({
      name: tool.name,
      description: tool.description,
      parameters: tool.parameters,
      returns: tool.structuredOutputSchema,
      safe: tool.replay === "safe",
      deferred: tool.deferred,
    })),
    globals: globals.map((each) => each.name),
    namespaces: namespaces.map(({ name, description = "", prefix }) => ({ name, description, prefix })),
  };
}
