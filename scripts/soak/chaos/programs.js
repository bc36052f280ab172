// The Python of the chaos. A kernel's work is one variable, `ledger`, to which each writing cell adds an entry.

/** From `__test__/environment/wheels.py`. None of them brings another of them. */
export const PACKAGES = ["berry", "cherry", "jam"];

/** Bulk that makes a save take several chunks, and shows if they come back wrong. */
const bulk = (entry) => `str(${entry}).encode() * 10_000`;

/** It happens in one step, so an abort finds it either done or not. */
export const append = (entry) => `globals().setdefault("ledger", []).append((${entry}, ${bulk(entry)}))`;

/** Prints the entries that are whole, and then the packages that can be imported. */
export const INSPECT = `
print(*(entry for entry, bulk in globals().get("ledger", []) if bulk == ${bulk("entry")}))
print(*filter(__import__("importlib.util").util.find_spec, ${JSON.stringify(PACKAGES)}))`;
