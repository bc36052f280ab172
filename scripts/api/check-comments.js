// Part of `npm run lint`: every public name must have a doc comment.
import { fail } from "../run.js";
import { uncommentedIn } from "./comments.js";
import { entryPoints } from "./surface.js";

const missing = new Set(entryPoints.flatMap(([, file]) => uncommentedIn(file)));
if (missing.size > 0) fail(`These public names have no doc comment: ${[...missing].join(", ")}`);
