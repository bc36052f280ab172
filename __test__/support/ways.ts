// The ways in which a kernel gets an earlier state back.
import { readFileSync } from "node:fs";
import type { ProvisionerOptions } from "./factory.js";
import { MODE } from "./mode.js";

/** A kernel with an open socket, which goes the variables way. */
export const TIED = { bootstrapCode: '__import__("sys").tie = __import__("socket").socket()' };

/** As on a system where the kernel cannot be cloned. */
export const WITHOUT_COPIES = {
  bootstrapCode: '__import__("_ipython_provisioner.sys", fromlist=["lifetime"]).lifetime.CAN_BE_COPIED = False',
};

/** Whether a kernel with no tie goes the exact way. That takes the addon for x64 and glibc. */
export const CAN_BE_EXACT =
  process.platform === "linux" && readFileSync("/proc/self/maps", "utf8").includes("/ld-linux-x86-64.so.2");
export const FORKS_ARE_EXACT = CAN_BE_EXACT && MODE === "local";

/** Each way back to an earlier state: its name, options that lead to it, and what results say in `exact`. */
export const WAYS: [string, ProvisionerOptions, boolean][] = [["the default way", {}, CAN_BE_EXACT]];
// Elsewhere these are the default way.
if (process.platform === "linux") {
  WAYS.push(["the variables way", TIED, false], ["without frozen copies", WITHOUT_COPIES, false]);
}
