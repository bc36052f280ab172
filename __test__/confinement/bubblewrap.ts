import { spawnSync } from "node:child_process";
import { needs } from "./needs.js";

const TRIAL = ["--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true"];

export const hasBubblewrap = needs("a bubblewrap that can make namespaces", spawnSync("bwrap", TRIAL).status === 0);
