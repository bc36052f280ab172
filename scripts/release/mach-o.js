// Checks a binary for macOS, on any system, for two faults that linking allows and that dyld refuses.
import { readFileSync } from "node:fs";
import { fail } from "../run.js";

const [HEADER_BYTES, SYMBOL_BYTES] = [32, 16];
const LC_SYMTAB = 2;
const EXTERNAL_UNDEFINED = 1;
/** The library ordinal of a symbol that no library had, from Apple's linker and from Zig's. */
const NO_LIBRARY = [0xfe, 0];

export function checkMachO(path) {
  const file = readFileSync(path);
  let command = HEADER_BYTES;
  while (file.readUInt32LE(command) !== LC_SYMTAB) command += file.readUInt32LE(command + 4);
  const [symbols, count, strings] = [8, 12, 16].map((field) => file.readUInt32LE(command + field));
  if (strings % 8 !== 0) fail(`macOS 27 would refuse ${path}: its strings are misaligned\n\nhint: do not strip it`);

  // napi lets the linker leave any symbol to be found at run time, which would hide a call that macOS lacks.
  const unresolved = Array.from({ length: count }, (_, index) => symbols + index * SYMBOL_BYTES)
    .filter((at) => file[at + 4] === EXTERNAL_UNDEFINED && NO_LIBRARY.includes(file[at + 7]))
    .map((at) => strings + file.readUInt32LE(at))
    .map((name) => file.toString("utf8", name, file.indexOf(0, name)));
  if (unresolved.length > 0) fail(`No library of macOS has what ${path} needs: ${unresolved.join(", ")}`);
}
