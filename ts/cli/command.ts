import { parseArgs } from "node:util";
import { UsageError } from "./errors.js";

export interface Flag {
  name: string;
  /** What the help calls the value. A switch has none. */
  value?: string;
  help: string;
}

/** Each flag's values in the order given, by its name. */
export type FlagValues = Partial<Record<string, string[]>>;

export interface Command {
  name: string;
  summary: string;
  /**
   * How the help shows the operands, if the command takes any. Whatever follows the first operand is an operand too.
   */
  operands?: string;
  flags: readonly Flag[];
  /** Resolves to the exit status. */
  main(values: FlagValues, operands: string[]): Promise<number>;
}

export function parseCommand(command: Command, args: string[]): { values: FlagValues; operands: string[] } {
  const options = Object.fromEntries(
    command.flags.map(({ name, value }) => [name, { type: value ? "string" : "boolean" } as const]),
  );
  // Not strict: the runtimes word their errors differently, and flags after `run`'s file belong to that script.
  const { tokens } = parseArgs({ args, options, strict: false, tokens: true });
  const hint = `see \`ipython-provisioner ${command.name} --help\``;
  const values: FlagValues = {};
  for (const token of tokens) {
    if (token.kind === "option-terminator") continue;
    if (token.kind === "positional") {
      if (command.operands) return { values, operands: args.slice(token.index) };
      throw new UsageError(`\`${command.name}\` takes no argument, but got \`${token.value}\``, hint);
    }
    if (token.name === "help" || token.name === "h") return { values: { help: [] }, operands: [] };
    const flag = command.flags.find(({ name }) => name === token.name);
    if (!flag) throw new UsageError(`\`${command.name}\` has no flag \`${token.rawName}\``, hint);
    if (!flag.value) {
      if (token.inlineValue)
        throw new UsageError(`\`--${flag.name}\` takes no value`, `write \`--${flag.name}\` alone`);
      values[flag.name] = [];
      continue;
    }
    if (!token.value || (!token.inlineValue && token.value.startsWith("--"))) {
      throw new UsageError(`\`--${flag.name}\` needs a value`, `write \`--${flag.name} ${flag.value}\``);
    }
    values[flag.name] = [...(values[flag.name] ?? []), token.value];
  }
  return { values, operands: [] };
}

/** `setTimeout` fires at once if its delay is much longer. */
const MAX_SECONDS = 2_000_000;

/** The last value of a flag that is given in seconds. */
export function milliseconds(values: FlagValues, name: string): number | undefined {
  const text = values[name]?.at(-1);
  if (text === undefined) return undefined;
  const seconds = Number(text);
  if (seconds > 0 && seconds <= MAX_SECONDS) return Math.ceil(seconds * 1000);
  throw new UsageError(
    `\`--${name}\` must be a number of seconds, above 0 and up to ${MAX_SECONDS}, but got \`${text}\``,
    `write it without a unit, as in \`--${name} 30\``,
  );
}

/** The last value of a flag that is a size with a unit, such as `512M` or `1.5GiB`. */
export function bytes(values: FlagValues, name: string, leastMiB: number): number | undefined {
  const text = values[name]?.at(-1);
  if (text === undefined) return undefined;
  const [, number, unit = ""] = /^([\d.]+)([MGT])(?:i?B)?$/i.exec(text) ?? [];
  const mebibytes = Number(number) * 1024 ** "MGT".indexOf(unit.toUpperCase());
  if (mebibytes >= leastMiB) return Math.ceil(mebibytes * 2 ** 20);
  throw new UsageError(
    `\`--${name}\` must be a size of ${leastMiB}M or more, but got \`${text}\``,
    `write it with a unit, as in \`--${name} 512M\` or \`--${name} 2G\``,
  );
}

function columns(rows: [string, string][]): string {
  const width = Math.max(...rows.map(([left]) => left.length));
  return rows.map(([left, right]) => `  ${left.padEnd(width)}  ${right}`).join("\n");
}

export function generalHelp(commands: readonly Command[]): string {
  return [
    "A persistent Python kernel for agents",
    "Usage: ipython-provisioner COMMAND [FLAG ...]",
    columns(commands.map(({ name, summary }) => [name, summary])),
    columns([
      ["-h, --help", "Show this help, or after a command, its flags"],
      ["-V, --version", "Show the version"],
    ]),
  ].join("\n\n");
}

export function commandHelp({ name, summary, operands, flags }: Command): string {
  return [
    summary,
    `Usage: ipython-provisioner ${name} [FLAG ...] ${operands ?? ""}`.trimEnd(),
    columns(flags.map((flag) => [`--${flag.name} ${flag.value ?? ""}`, flag.help])),
  ].join("\n\n");
}
