// What a kernel's ledger and packages must be, going only by the documentation and by what its results have said.
import assert from "node:assert/strict";
import { tally } from "../report.js";

const withEntry = (ledger, entry) => `${ledger} ${entry}`.trim();

export class Model {
  /** The ledgers that the kernel may have. An abort leaves two, and an inspection one. */
  possible = [""];
  /** The ledger that each inspecting cell saw. */
  inspected = new Map();
  /** Whether something has been done, since the last inspection, that ends a kernel. */
  mayEnd = false;
  /** Whether that may have taken the frozen copies too. */
  mayLoseUnsaved = false;
  #keepsState;
  /** The ledgers that a snapshot which follows each cell may have. */
  #after = new Map([[0, [""]]]);
  #lastCell = 0;
  /** No restart may go back further than this cell. */
  #savedCell = 0;
  /** A rollback gives up its cell's frozen copy, so one that is cut short may leave the state as of this cell. */
  #beforeRollback;
  /** An undo may have run in a replacement kernel, before any result has told of the restart. */
  #putBack = [];
  /** Whether each package must be there, or only may be. */
  #packages = new Map();

  constructor({ keepsState }) {
    this.#keepsState = keepsState;
  }

  expectEnd({ losesUnsaved }) {
    this.mayEnd = true;
    this.mayLoseUnsaved ||= losesUnsaved;
  }

  /** Takes each cell's result, in order. `entry` is what the cell adds to the ledger, if anything. */
  ran(cell, entry) {
    if (cell.durationMs === 0) return;
    if (cell.restart) this.#restarted(cell.restart);
    if (cell.kernelExit) return assert.ok(this.mayEnd, "the kernel ended for no reason");
    const [before, added] = [this.possible, this.possible.map((ledger) => withEntry(ledger, entry ?? ""))];
    const isOpen = cell.status === "aborted" || (cell.status === "error" && cell.triedRollback);
    this.possible = cell.rolledBack ? before : [...added, ...(isOpen ? before : [])];
    if (cell.triedRollback) this.#beforeRollback = this.#lastCell;
    this.#lastCell = cell.executionCount;
    this.#after.set(this.#lastCell, [...added, ...this.possible]);
  }

  #restarted({ lost, asOfCell }) {
    assert.ok(this.mayEnd, "the kernel was replaced for no reason");
    tally("restarts");
    const hasNoSnapshot = !this.#keepsState || (this.mayLoseUnsaved && this.#savedCell === 0);
    const isLost = lost.some(({ name }) => name === "ledger");
    if (isLost && hasNoSnapshot) {
      this.possible = [""];
      return;
    }
    if (asOfCell !== undefined) {
      const mayGoBack = this.mayLoseUnsaved || asOfCell === this.#beforeRollback;
      assert.ok(mayGoBack, `the state went back to cell ${asOfCell}, although its frozen copy was spared`);
      assert.ok(asOfCell >= this.#savedCell, `the state went back to cell ${asOfCell}, past ${this.#savedCell}`);
      tally("restarts from an older cell");
      // What an undo in the replacement saves is as of this cell too, and a later restart may go back to it.
      this.#after.get(asOfCell).push(...this.#putBack);
      this.possible = [...this.#after.get(asOfCell)];
    }
    if (!isLost) return;
    // The snapshot may be from before the first entry.
    assert.ok(asOfCell !== undefined && this.possible.includes(""), "the ledger was lost");
    this.possible = [""];
  }

  saved() {
    if (!this.mayEnd) this.#savedCell = this.#lastCell;
  }

  /** An undo or a checkout. Without an `outcome` it was cut short, and may or may not have happened. */
  putBack(ledgers, outcome) {
    assert.equal(outcome?.failed, undefined);
    this.possible = outcome ? ledgers : [...this.possible, ...ledgers];
    this.#putBack = ledgers;
    this.#after.get(this.#lastCell).push(...ledgers);
  }

  /** An install that rejects changes nothing, unless the kernel ended at the moment when it was done. */
  installed(name, outcome) {
    if (outcome) this.#packages.set(name, "must");
    else if (this.mayEnd && !this.#packages.has(name)) this.#packages.set(name, "may");
  }

  /** The model of a fork. If this kernel has ended meanwhile, the fork may be of its replacement. */
  fork() {
    const fork = new Model({ keepsState: false });
    fork.possible = [...this.possible, ...(this.mayEnd ? [...this.#after.values()].flat() : [])];
    fork.#packages = new Map(this.#packages);
    return fork;
  }

  /** Takes what an inspecting cell has printed, after `ran` has had its result. */
  saw(stdout) {
    const [ledger, names] = stdout.split("\n");
    assert.ok(this.possible.includes(ledger), `the ledger is [${ledger}], and not [${this.possible.join("] or [")}]`);
    const present = names.split(" ").filter(Boolean);
    const expected = [...this.#packages].filter(([name, need]) => need === "must" || present.includes(name));
    assert.deepEqual(present, expected.map(([name]) => name).sort(), `the packages are [${names}]`);
    this.#beforeRollback = undefined;
    this.inspected.set(this.#lastCell, ledger);
    this.#after.set(this.#lastCell, [ledger]);
    [this.possible, this.#putBack, this.mayEnd, this.mayLoseUnsaved] = [[ledger], [], false, false];
  }
}
