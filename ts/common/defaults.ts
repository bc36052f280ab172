// Defaults that the tools, the adapters and the command share.

/** How long a stopped cell may go on before it is killed with its kernel. A bare provisioner never kills one. */
export const KILL_AFTER_MS = 5000;

/** How long a model's cell may run. */
export const TOOL_TIMEOUT_MS = 600_000;

/** The most that a result may take of a model's context. */
export const MAX_CHARS = 30_000;
