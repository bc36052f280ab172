#!/usr/bin/env node
import { messageFor } from "../common/explanation.js";
import { version } from "../common/version.js";
import { type Command, commandHelp, generalHelp, parseCommand } from "./command.js";
import { doctor } from "./doctor/index.js";
import { CommandError, UsageError } from "./errors.js";
import { FLAG_NAMES } from "./kernel-flags.js";
import { mcp } from "./mcp.js";
import { run } from "./run/index.js";
import { stderr, stdout } from "./streams.js";

const commands: Command[] = [mcp, run, doctor];

async function main([name, ...rest]: string[]): Promise<number> {
  if (name === "--help" || name === "-h") return show(generalHelp(commands));
  if (name === "--version" || name === "-V") return show(version);
  const command = commands.find((each) => each.name === name);
  if (!command) {
    const problem = name === undefined ? "No command was given" : `There is no command \`${name}\``;
    const names = commands.map((each) => `\`${each.name}\``).join(", ");
    throw new UsageError(problem, `begin with one of ${names}, or see \`ipython-provisioner --help\``);
  }
  const { values, operands } = parseCommand(command, rest);
  return values.help ? show(commandHelp(command)) : command.main(values, operands);
}

function show(text: string): number {
  stdout.write(`${text}\n`);
  return 0;
}

try {
  process.exitCode = await main(process.argv.slice(2));
} catch (error) {
  stderr.write(`${messageFor(error as Error, FLAG_NAMES)}\n`);
  process.exitCode = error instanceof CommandError ? error.status : 1;
}
