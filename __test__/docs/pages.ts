import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

export const read = (path: string): string => readFileSync(join(ROOT, path), "utf8");

const FENCED = /^```(\w*)\n(.*?)^```$/gms;

const guides = readdirSync(join(ROOT, "docs"), { recursive: true, encoding: "utf8" }).map((name) => `docs/${name}`);

/** Each page of the manual. Its `prose` is its text without the code blocks. */
export const pages = ["README.md", "CONTRIBUTING.md", ...guides.filter((page) => page.endsWith(".md"))].map((page) => {
  const text = read(page);
  return { page, text, prose: text.replace(FENCED, "") };
});

/** Each code block. Its `output` is the `text` block that directly follows it, if one does. */
export const blocks = pages.flatMap(({ page, text }) =>
  [...text.matchAll(FENCED)].map(({ 0: whole, 1: language = "", 2: code = "", index }) => ({
    page,
    place: `${page}:${text.slice(0, index).split("\n").length}`,
    language,
    code,
    output: /^\n\n```text\n(.*?)```/s.exec(text.slice(index + whole.length))?.[1],
  })),
);

export const blocksIn = (language: string) => blocks.filter((block) => block.language === language);

/** The code of the one block that `page` has in `language`. */
export function onlyBlock(page: string, language: string): string {
  const [block, ...more] = blocksIn(language).filter((each) => each.page === page);
  if (!block || more.length > 0) throw new Error(`${page} must have exactly one ${language} block`);
  return block.code;
}
