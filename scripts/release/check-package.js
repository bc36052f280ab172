// Part of `npm run lint`: publint and attw on the root tarball, as it would be published, with every rule on.
import { installDevTools } from "../dependencies.js";
import { fail, succeeds } from "../run.js";
import { build } from "../setup.js";
import { packRoot } from "./tarballs.js";

installDevTools();
build();
const tarball = packRoot(".cache/lint");
const results = [
  succeeds("node_modules/.bin/publint", ["run", "--strict", tarball]),
  succeeds("node_modules/.bin/attw", ["--no-definitely-typed", "--format=ascii", tarball]),
];
if (results.includes(false)) fail("The root package has faults");
