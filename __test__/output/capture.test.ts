import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import {
  C_LIBRARY,
  evaluate,
  IS_WINDOWS,
  lines,
  plainLines,
  pythonLine,
  run,
  test,
  writeFile,
} from "../support/index.js";

const IMPORTS = "import asyncio, concurrent.futures, contextlib, ctypes, io, os, subprocess, sys, threading";

const PRINTS_TEXT = pythonLine("print(end='text')");

describe("what a cell writes is that cell's", () => {
  test.for<[string, string]>([
    ["print", 'print("text", end="")'],
    ["the buffer of sys.stdout", 'sys.stdout.buffer.write(b"text")'],
    ["writelines", 'sys.stdout.writelines(["te", "xt"])'],
    ["sys.__stdout__", 'sys.stdout = sys.__stdout__\nprint("text", end="")'],
    ["sys.stdout after close()", 'sys.stdout.close()\nprint("text", end="")'],
    [
      "a buffered wrapper left as sys.stdout",
      'sys.stdout = io.TextIOWrapper(sys.stdout.buffer)\nprint("text", end="")',
    ],
    ["fd 1", 'os.write(1, b"text")'],
    ["/dev/stdout", 'with open("/dev/stdout", "w") as out: out.write("text")'],
    ["buffered C stdio", `for byte in b"text": ctypes.CDLL(${C_LIBRARY}).putchar(byte)`],
    ["a subprocess", `subprocess.run(${PRINTS_TEXT}, shell=True)`],
    ["a subprocess that is given sys.stdout", `subprocess.run(${PRINTS_TEXT}, shell=True, stdout=sys.stdout)`],
    ["os.system", `os.system(${PRINTS_TEXT})`],
    ["its own thread", 't = threading.Thread(target=sys.stdout.write, args=("text",))\nt.start()\nt.join()'],
    ["its own task", 'async def say(): print("text", end="")\nawait asyncio.create_task(say())'],
    ["asyncio.run", 'async def say(): print("text", end="")\nasyncio.run(say())'],
  ])("through %s", async ([, code], { python }) => {
    expect(await run(python, lines(IMPORTS, code, "5"))).toMatchObject({ stdout: "text", stderr: "", result: "5" });
    const next = await run(python, "pass");
    expect([next.stdout, next.backgroundOutput]).toEqual(["", undefined]);
  });

  test("stderr is kept apart from stdout", async ({ python }) => {
    const code = lines(IMPORTS, 'print("a", file=sys.stderr)', 'print("b")', 'os.system(">&2 echo c")');
    const { stdout, stderr } = await run(python, code);
    expect([stdout, plainLines(stderr)]).toEqual(["b\n", "a\nc\n"]);
  });

  test("print, the buffer and fd 1 stay in program order", async ({ python }) => {
    const code = lines(
      "import os, sys",
      "for n in range(50):",
      '    print(f"p{n}", end=" ")',
      '    sys.stdout.buffer.write(b"b%d " % n)',
      '    os.write(1, b"f%d " % n)',
    );
    const expected = Array.from({ length: 50 }, (_, n) => `p${n} b${n} f${n} `).join("");
    expect((await run(python, code)).stdout).toBe(expected);
  });

  test("print and subprocesses stay in program order", async ({ python }) => {
    const cell = await run(python, 'import os\nprint(1)\nos.system("echo 2")\nprint(3)');
    expect(plainLines(cell.stdout)).toBe("1\n2\n3\n");
  });

  test("a write larger than the pipe completes while the writer holds the GIL", async ({ python }) => {
    const code = `import ctypes\nctypes.PyDLL(${C_LIBRARY}).${IS_WINDOWS ? "_write" : "write"}(1, b"g" * 2_000_000, 2_000_000)`;
    const cell = await run(python, code, { maxOutputChars: 3_000_000 });
    expect([cell.result, cell.stdout.length]).toEqual(["2000000", 2_000_000]);
  });

  test("none of it slips into the next cell, however closely that follows", async ({ python }) => {
    const sizes = Array.from({ length: 100 }, (_, n) => 1 + n * 600);
    const write = (size: number) => `import os\nos.write(1, b"o" * ${size})\nos.write(2, b"e" * ${size})`;
    const cells = await Promise.all(sizes.map((size) => python.execute(write(size))));
    expect(cells.map((cell) => [cell.stdout.length, cell.stderr.length])).toEqual(sizes.map((size) => [size, size]));
  });

  test("text that looks like a kernel's reply is only text", async ({ dir, python }) => {
    const transcript = '{"type":"result","id":1,"ok":true,"result":"0"}\n\0\0\0\x02{}\n';
    writeFile(dir, "transcript", transcript);
    const copies = pythonLine("import os; [os.write(fd, open('transcript', 'rb').read()) for fd in (1, 2)]");
    const cell = await run(python, `import os\nos.system(${copies})\n5`);
    expect(cell).toMatchObject({ result: "5", stdout: transcript, stderr: transcript });
  });

  test("a large print is whole after a cell made fd 1 non-blocking", async ({ python }) => {
    await run(python, "import os\nos.set_blocking(1, False)");
    const cell = await run(python, 'print("x" * 5_000_000)', { maxOutputChars: 6_000_000 });
    expect(cell.stdout.length).toBe(5_000_001);
  });
});

describe("sys.stdout", () => {
  test("is a real text stream", async ({ python }) => {
    const facts = "isinstance(s, io.TextIOWrapper), s.fileno(), s.isatty(), s.writable(), s.encoding, s.write('é')";
    expect(await evaluate(python, `import io, sys\n[(${facts}) for s in (sys.stdout, sys.stderr)]`)).toBe(
      "[(True, 1, False, True, 'utf-8', 1), (True, 2, False, True, 'utf-8', 1)]",
    );
  });

  test("can be reconfigured", async ({ python }) => {
    const code = 'import sys\nsys.stdout.reconfigure(encoding="utf-8", line_buffering=True)\nprint("é")';
    expect((await run(python, code)).stdout).toBe("é\n");
  });

  test("refuses bytes", async ({ python }) => {
    expect((await python.execute('import sys\nsys.stdout.write(b"x")')).error?.ename).toBe("TypeError");
  });

  test("can be redirected inside a cell", async ({ python }) => {
    const code = lines(IMPORTS, "with contextlib.redirect_stdout(io.StringIO()) as s: print(1)", "s.getvalue()");
    expect(await run(python, code)).toMatchObject({ stdout: "", result: "'1\\n'" });
  });

  test("follows fd 1 when a cell redirects that", async ({ dir, python }) => {
    const code = 'import os\nos.dup2(os.open("log", os.O_WRONLY | os.O_CREAT), 1)\nprint("to the file")';
    expect((await run(python, code)).stdout).toBe("");
    expect(plainLines(readFileSync(join(dir, "log"), "utf8"))).toBe("to the file\n");
  });

  test("stays replaced while the replacement leads to fd 1", async ({ python }) => {
    await run(python, "import io, sys\nsys.stdout = mine = io.TextIOWrapper(sys.stdout.buffer)");
    expect(await run(python, 'print("seen")\nsys.stdout is mine')).toMatchObject({ stdout: "seen\n", result: "True" });
  });

  test.for(['io.TextIOWrapper(sys.stdout.buffer, encoding="utf-8")', 'open(1, "w")'])(
    "is not buffered in the cells after it became %s",
    async (stream, { python }) => {
      await run(python, `import io, os, sys\nsys.stdout = ${stream}`);
      const cell = await python.execute('print("a")\nos.system("echo b")\nprint("last words")\nos._exit(1)');
      expect(plainLines(cell.stdout)).toBe("a\nb\nlast words\n");
    },
  );

  test("is strict only in the cell that made it so", async ({ python }) => {
    await run(python, 'import sys\nsys.stdout.reconfigure(errors="strict")');
    expect((await run(python, 'print("\\udce9")')).stdout).toBe("\\udce9\n");
  });

  test("may stay a wrapper that adds to each write, which then adds nothing unasked", async ({ python }) => {
    const wraps = lines(
      "import sys",
      "class Quoting:",
      '    def write(self, text): return sys.__stdout__.write(f"> {text}")',
      "    def __getattr__(self, name): return getattr(sys.__stdout__, name)",
      "sys.stdout = Quoting()",
    );
    expect((await run(python, wraps)).stdout).toBe("");
    const cell = await run(python, 'sys.stdout.write("a")');
    expect([cell.stdout, cell.backgroundOutput]).toEqual(["> a", undefined]);
  });

  test("can be wrapped anew by a cell that is run again and again", async ({ python }) => {
    const code = 'import io, sys\nsys.stdout = io.TextIOWrapper(sys.stdout.buffer)\nprint("seen")';
    for (let n = 0; n < 3; n++) expect(plainLines((await run(python, code)).stdout)).toBe("seen\n");
  });
});
