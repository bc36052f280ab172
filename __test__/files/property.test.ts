// Random file operations, undos and forks, against a plain copy of the folder that is taken after each cell.
import { join } from "node:path";
import type { IpythonKernelProvisioner } from "ipython-provisioner";
import { expect } from "vitest";
import { IS_WINDOWS, py, run, seeded, skipIf, test, writeFile } from "../support/index.js";
import { contentsOf, NO_LOCAL_FILES } from "./support.js";

const PATHS = ["a", "b", "é d", "a/a", "a/b", "b/a", "a/a/a"];
const STEPS = 40;

/** An operation that does not fit what is there, such as a write to a folder, does nothing. */
const bootstrapCode = py`
  def operate(kind, path, other, text):
      import contextlib, os, pathlib, shutil
      with contextlib.suppress(OSError):
          if kind == "link": os.symlink(other, path)
          elif kind == "mode" and not os.path.islink(path): os.chmod(path, 0o700 if text % 2 else 0o755)
          elif kind == "move": os.replace(path, other)
          elif kind == "remove": shutil.rmtree(path) if os.path.isdir(path) and not os.path.islink(path) else os.remove(path)
          elif kind == "folder": os.makedirs(path)
          elif kind == "write":
              pathlib.Path(path).parent.mkdir(parents=True, exist_ok=True)
              pathlib.Path(path).write_text(str(text))`;

test.for([1, 2, 3])(
  "files follow the state, with the seed %i",
  { timeout: 180_000 },
  async (seed, { provision, dir }) => {
    skipIf(...NO_LOCAL_FILES);
    const random = seeded(seed * 7919);
    const pick = <Item>(items: Item[]) => items[random(items.length)] as Item;
    const kinds = ["write", "write", "write", "move", "remove", "folder", ...(IS_WINDOWS ? [] : ["link", "mode"])];
    const cell = () =>
      Array.from(
        { length: 1 + random(4) },
        () => `operate(*${JSON.stringify([pick(kinds), pick(PATHS), pick(PATHS), random(4)])})`,
      ).join("\n");
    const work = join(dir, "work");
    writeFile(work, "a/b", "upload");
    const options = { bootstrapCode, history: { files: true, keep: 5 }, snapshotDir: join(dir, "state") };
    const copy = (folder = work) => contentsOf(folder, { withModes: true });
    const after = new Map([[0, copy()]]);
    let python: IpythonKernelProvisioner = provision(options, work);

    const steps = {
      async cell() {
        const before = copy();
        const { executionCount, files = [] } = await run(python, cell(), { reportFiles: true });
        const now = copy();
        const differs = (path: string) =>
          before[path] !== now[path] && [before[path], now[path]].some((it) => it && it[0] !== "/");
        expect(files.map(({ path }) => path)).toEqual(
          expect.arrayContaining(Object.keys({ ...before, ...now }).filter(differs)),
        );
        after.set(executionCount, now);
      },
      async rollback() {
        const before = copy();
        const failed = await python.execute(`${cell()}\n1 / 0`, { rollbackOnError: true });
        expect([failed.rolledBackFiles?.kept, copy()]).toEqual([[], before]);
      },
      async checkout() {
        const target = pick([
          0,
          ...(await python.checkpoints()).map(({ cell }) => cell).filter((cell) => after.has(cell)),
        ]);
        expect([(await python.checkout(target)).files?.kept, copy()]).toEqual([[], after.get(target)]);
      },
      async fork(step: number) {
        const [before, cwd] = [copy(), join(dir, `fork ${step}`)];
        await using fork = await python.fork({ files: "copy", cwd });
        expect(copy(cwd)).toEqual(before);
        await run(fork, cell());
        expect(copy()).toEqual(before);
        expect([(await python.adopt(fork)).files?.kept, copy()]).toEqual([[], copy(cwd)]);
        after.set((await python.checkpoints()).at(-1)?.cell ?? 0, copy());
      },
      async resume() {
        await python.dispose();
        python = provision(options, work);
      },
    };
    const { cell: runs, checkout, rollback, fork, resume } = steps;
    for (let step = 0; step < STEPS; step++)
      await pick([runs, runs, runs, runs, runs, checkout, checkout, checkout, rollback, fork, resume])(step);
  },
);
