import { expect } from "vitest";
import { uncommentedIn } from "../../scripts/api/comments.js";
import { test, writeFile } from "../support/index.js";

test("the lint finds a missing comment on each kind of name", ({ dir }) => {
  writeFile(dir, "base.d.ts", "/** Said. */\nexport interface Base { inherited: 1 }");
  const source = `
    import type { Base } from "./base.js";
    export declare const constant: 1;
    /** Said. */
    export declare function make(options: { inPlace: 1 }): void;
    /** Said. */
    export declare class Thing { #private; constructor(); get getter(): 1; }
    /** Said. */
    export interface ThingOptions extends Base {
      /** Said. */
      history: boolean | { keep: 1 };
    }
    /** */
    export type Both = Base & { own: 1 };`;
  expect(uncommentedIn(writeFile(dir, "index.d.ts", source)).sort()).toEqual([
    "Base.inherited",
    "Both",
    "Both.own",
    "Thing.constructor",
    "Thing.getter",
    "ThingOptions.history.keep",
    "constant",
    "make.inPlace",
  ]);
});
