// `npm run build`. With `--if-changed`, only the steps whose sources differ from the last build.
import { build } from "./setup.js";

build({ force: !process.argv.includes("--if-changed") });
