import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { pages, ROOT, read } from "./pages.js";

const links = pages.flatMap(({ page, prose }) =>
  [...prose.matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, path, anchor]) => ({
    page,
    target: path ? join(dirname(page), path) : page,
    anchor,
  })),
);

/** The anchors that GitHub makes of a page's headings. */
function anchorsOf(target: string): string[] {
  const headings = pages.find(({ page }) => page === target)?.prose.match(/(?<=^#+ ).*/gm) ?? [];
  return headings.map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

test("links lead to files that exist", () => {
  expect(links.filter(({ target }) => !existsSync(join(ROOT, target)))).toEqual([]);
});

test("links lead to files that the package carries", () => {
  const carried = [...JSON.parse(read("package.json")).files, "README.md", "LICENSE", "package.json"];
  expect(links.filter(({ target }) => !carried.includes(target.split("/")[0]))).toEqual([]);
});

test("links lead to headings that exist", () => {
  expect(links).toContainEqual({ page: "docs/output.md", target: "docs/reference.md", anchor: "executeresult" });
  expect(links.filter(({ target, anchor }) => anchor && !anchorsOf(target).includes(anchor))).toEqual([]);
});

test("the README links to every page", () => {
  const linked = links.filter(({ page }) => page === "README.md").map(({ target }) => target);
  expect(pages.map(({ page }) => page).filter((page) => !linked.includes(page))).toEqual(["README.md"]);
});

test("the source files that the pages name exist", () => {
  const sources = ["src", "ts", "prelude", "__test__", "scripts", "bench", "examples"].flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true, encoding: "utf8" }).map((path) => `/${folder}/${path}`),
  );
  const named = pages.flatMap(({ prose }) => prose.match(/(?<=`)\w[\w/-]*\.(rs|py|ts|test\.ts)(?=`)/g) ?? []);
  expect(named).toContain("src/kernel/queue.rs");
  expect(named.filter((name) => !sources.some((path) => path.endsWith(`/${name}`)))).toEqual([]);
});
