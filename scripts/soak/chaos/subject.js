// One provisioner of the chaos. Its calls are watched and noted, and its results go to its model.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { IpythonKernelProvisioner, KernelBusyAfterInterruptError } from "ipython-provisioner";
import { DEADLINE_MS, execute, watch } from "../promises.js";
import { tally } from "../report.js";
import { Model } from "./model.js";
import { INSPECT } from "./programs.js";

const NOTES_KEPT = 14;
/** A kernel whose end the host has yet to hear of can take one inspection with it. The rest are for a busy machine. */
const MAX_INSPECTIONS = 10;
/** How a call may reject when its kernel is ended. */
const CUT_SHORT =
  /ended before|stopped while it was starting|Cannot save the kernel's state|execution aborted|copy of the Python kernel: it died/;

const open = (options) => new IpythonKernelProvisioner(process.cwd(), { startupTimeoutMs: DEADLINE_MS, ...options });

export class Subject {
  /** The latest events, for the report of a fault. */
  notes = [];
  #python;
  #entries = 0;

  constructor(name, options, python = open(options), model = undefined) {
    this.name = name;
    this.options = options;
    this.model = model ?? new Model({ keepsState: Boolean(options.snapshotDir || options.history) });
    this.#python = python;
  }

  nextEntry() {
    return ++this.#entries;
  }

  note(line) {
    this.notes = [...this.notes.slice(1 - NOTES_KEPT), line];
  }

  /** Gives nothing in place of a rejection that has a reason. */
  #excuse(what, error, signal) {
    this.note(`  ${what} rejected: ${error.message}`);
    if (error instanceof KernelBusyAfterInterruptError) return tally("turned away as busy");
    if (signal?.aborted && error.name === "AbortError") return;
    // A checkpoint that was listed a moment ago has ended with its frozen copy.
    if (this.model.mayLoseUnsaved && error.code === "NO_CHECKPOINT") return;
    if (!(this.model.mayEnd && CUT_SHORT.test(error.message))) throw error;
  }

  async call(what, call, signal) {
    try {
      const value = await watch(`${this.name}: ${what}`, call);
      this.note(`  ${what} resolved`);
      return value;
    } catch (error) {
      return this.#excuse(what, error, signal);
    }
  }

  async execute(code, options, entry) {
    const what = entry ? `entry ${entry}` : "inspection";
    const cell = await execute(this.name, this.#python, code, options).catch((error) => this.#excuse(what, error));
    if (!cell) return undefined;
    const { executionCount, status, error, rolledBack, stillRunning, kernelExit, restart } = cell;
    const facts = { executionCount, status, ename: error?.ename, rolledBack, stillRunning, kernelExit, restart };
    this.note(`  ${what}: ${JSON.stringify(facts)}`);
    this.model.ran({ ...cell, triedRollback: options?.rollbackOnError }, entry);
    return cell;
  }

  async inspect() {
    for (let tries = 0; tries < MAX_INSPECTIONS; tries++) {
      const cell = await this.execute(INSPECT);
      if (!cell || cell.kernelExit) continue;
      assert.equal(cell.status, "ok", cell.error?.traceback.join("\n"));
      this.model.saw(cell.stdout);
      this.client = await watch(`${this.name}: ensure`, () => this.#python.ensure());
      return;
    }
    assert.fail("the kernel runs no more cells");
  }

  async fork() {
    const python = await this.call("fork", () => this.#python.fork());
    return python && new Subject(`a fork of ${this.name}`, {}, python, this.model.fork());
  }

  #dispose() {
    return watch(`${this.name}: dispose`, () => this.#python.dispose());
  }

  async resume() {
    await this.#dispose();
    this.model.saved();
    this.#python = open(this.options);
  }

  async close() {
    await this.#dispose();
    if (this.options.snapshotDir) rmSync(this.options.snapshotDir, { recursive: true });
  }
}
