/** How Python itself would end on a `SystemExit` whose message is `value`. Anything but a number is printed. */
export function systemExit(value: string): { code: bigint; printed: string } {
  if (["", "None", "False"].includes(value)) return { code: 0n, printed: "" };
  if (/^-?\d+$/.test(value)) return { code: BigInt(value), printed: "" };
  return { code: 1n, printed: value === "True" ? "" : value };
}
