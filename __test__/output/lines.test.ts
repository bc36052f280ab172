import { readFileSync } from "node:fs";
import { formatForModel } from "ipython-provisioner";
import { expect } from "vitest";
import { hasFile, lines, NO_POSIX_SHELL, py, run, skipIf, test, waitUntil, writeFile } from "../support/index.js";

/** A host call is answered only once the pipes have been read, so each piece is read by itself. */
const PIECES = py`
  import os
  def write(*pieces):
      for fd, text in pieces:
          os.write(fd, text.encode())
          log("")`;
const TORN = py`write((1, "step"), (2, "warn"), (1, " 1"), (2, " 1\nwarn"), (1, "\nstep 2\n"), (2, " 2\n"))`;

test("stdout and stderr take turns only between lines, in the outputs, the file and a model's text", async ({
  python,
}) => {
  const cell = await run(python, lines(PIECES, TORN, '"~" * 2000'), { maxOutputChars: 1000 });
  const whole = "step 1\nwarn 1\nwarn 2\nstep 2\n";
  const streamed = cell.outputs.map((output) => (output.type === "stream" ? output.data["text/plain"] : "")).join("");
  const texts = [streamed, readFileSync(`${cell.fullOutputPath}`, "utf8"), formatForModel(cell).text];
  expect(texts.map((text) => text.slice(0, whole.length))).toEqual([whole, whole, whole]);
});

test("a line that never ends loses nothing of the other stream, and a display keeps its place", async ({ python }) => {
  const code = py`write((2, "50%"), (1, "a\n")); display(1); write((2, "?"), (1, "b"))`;
  expect(formatForModel(await run(python, lines(PIECES, code))).text).toBe("50%\na\n1\n?\nb");
});

test("nor are they mixed in background output", async ({ python, dir }) => {
  skipIf(...NO_POSIX_SHELL);
  const script = py`printf step; printf warn >&2; sleep 0.05; echo " 1"; echo " 1" >&2`;
  writeFile(dir, "child.sh", `until [ -e go ]; do sleep 0.01; done; ${script}; touch over`);
  await run(python, 'import subprocess; child = subprocess.Popen(["sh", "child.sh"])');
  writeFile(dir, "go");
  await waitUntil(() => hasFile(dir, "over"));
  const { backgroundOutput = "", stdout, stderr } = await run(python, "child.wait()");
  // Through a launcher, the last of it may count as the cell's.
  expect((backgroundOutput + stdout + stderr).replace(/(step|warn)| 1\n/g, "")).toBe("");
  expect(backgroundOutput).not.toMatch(/stepwarn|warnstep/);
});
