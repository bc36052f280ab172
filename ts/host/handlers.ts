import { randomUUID } from "node:crypto";
import * as check from "../common/checks.js";

/** What Python sent, with the request's `type` and the source of the cell that it comes from. */
// biome-ignore lint/suspicious/noExplicitAny: each handler knows the shape of its own payload.
export type HostRequestPayload = Record<string, any>;

/** What a handler gets beside the payload. */
export interface HostRequestContext {
  /** Fires when the cell is aborted, the caller stops waiting, or the kernel ends. */
  signal: AbortSignal;
  /** The kernel's `sessionId`, if it has one. For a manager's kernel, that is the id of its conversation. */
  sessionId?: string;
  /** For `prime_context`: how many bytes of JSON the cell may still be given. */
  nativeRecovery?: { maxBytes: number };
}

/** Answers a call from Python with any value that `set` takes. A throw becomes a `RuntimeError` there. */
export type HostRequestHandler = (payload: HostRequestPayload, context: HostRequestContext) => unknown;

/** Handlers by the type of request. */
export type HostRequestHandlers = Record<string, HostRequestHandler>;

/** What a tool gets beside its arguments. */
export interface KernelToolContext extends Pick<HostRequestContext, "signal" | "sessionId"> {
  /** Names this call. */
  callId: string;
}

/** What `tool.NAME(...)` calls. */
// biome-ignore lint/suspicious/noExplicitAny: each tool knows the shape of its own arguments.
export type KernelToolFunction = (args: any, context: KernelToolContext) => unknown;

/** A tool for cells. A bare function has no text for Python's `help()`. */
export type KernelTool =
  | KernelToolFunction
  | {
      /** What the tool does, for `help()`. */
      description?: string | undefined;
      /** JSON Schema, for `help()`. Arguments are not checked against it. */
      parameters?: unknown;
      /** Its value is the call's. A throw becomes a `RuntimeError` in the cell. */
      execute: KernelToolFunction;
    };

/** The options that say how calls are answered. */
export interface HostOptions {
  /** A label, which tools and handlers are given, and which is read back as `ownerSessionId`. */
  sessionId?: string | undefined;
  /** Answer calls from Python, by the type of request. */
  hostHandlers?: Readonly<Record<string, HostRequestHandler | undefined>> | undefined;
  /** What `tool.NAME(...)` reaches. Other names go to the handler `tool.call`. */
  tools?: Readonly<Record<string, KernelTool | undefined>> | undefined;
}

export const hostChecks = {
  sessionId: check.string,
  hostHandlers: check.recordOf(check.callback),
  tools: check.recordOf(
    check.expecting(
      "a function, or an object with an `execute` function",
      (tool) => typeof tool === "function" || (check.isObject(tool) && typeof tool.execute === "function"),
    ),
  ),
};

/** The JSON from which Python makes `dir(tool)` and `help(tool.NAME)`. */
export function describeTools(tools: HostOptions["tools"]): string {
  const described = Object.entries(tools ?? {}).flatMap(([name, tool]) => {
    if (!tool) return [];
    return [[name, typeof tool === "function" ? {} : { description: tool.description, parameters: tool.parameters }]];
  });
  return JSON.stringify(Object.fromEntries(described));
}

/** Looks up an own property. A cell chooses the key, so inherited ones such as `constructor` must not be found. */
export function own<Value>(record: Readonly<Record<string, Value>> | undefined, key: string): Value | undefined {
  return record && Object.hasOwn(record, key) ? record[key] : undefined;
}

export const contextFor = ({ sessionId }: HostOptions, signal: AbortSignal): HostRequestContext =>
  sessionId === undefined ? { signal } : { signal, sessionId };

const unavailable = (type: string) => `host request type ${JSON.stringify(type)} is not available`;

/** Calls the handler or tool that answers a request. */
export function route(options: HostOptions, payload: HostRequestPayload, context: HostRequestContext): unknown {
  const { type, cellSourceCode } = payload;
  if (type === "tool.call") return callTool(options, payload, context, type);
  const handler = own(options.hostHandlers, type);
  if (handler) return handler(payload, context);
  if (type !== "agent" && type !== "output") throw new Error(unavailable(type));
  const { type: _type, cellSourceCode: _source, ...args } = payload;
  return callTool(options, { type: "tool.call", cellSourceCode, toolName: `__${type}__`, args }, context, type);
}

function callTool(options: HostOptions, payload: HostRequestPayload, context: HostRequestContext, askedAs: string) {
  const { toolName, args, callId = randomUUID() } = payload;
  const tool = own(options.tools, toolName);
  const toolContext = { ...contextFor(options, context.signal), callId };
  if (tool) return typeof tool === "function" ? tool(args, toolContext) : tool.execute(args, toolContext);
  const handler = own(options.hostHandlers, "tool.call");
  if (handler) return handler({ ...payload, callId }, context);
  if (askedAs !== "tool.call") throw new Error(unavailable(askedAs));
  const known = Object.keys(options.tools ?? {}).join(", ") || "none";
  throw new Error(`there is no tool ${JSON.stringify(toolName)} (known: ${known}), and ${unavailable(askedAs)}`);
}
