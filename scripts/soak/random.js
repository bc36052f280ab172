import { createHash } from "node:crypto";

/** A stream of choices that its names decide. Whatever runs side by side takes a branch, so timing changes none. */
export class Random {
  #name;
  #drawn = 0;

  constructor(...names) {
    this.#name = names.join("/");
  }

  branch(name) {
    return new Random(this.#name, name);
  }

  below(limit) {
    return (
      createHash("sha256")
        .update(`${this.#name}#${this.#drawn++}`)
        .digest()
        .readUInt32LE() % limit
    );
  }

  oneOf(items) {
    return items[this.below(items.length)];
  }

  /** A name from a table whose rows each have a `weight`. */
  weighted(table) {
    const rows = Object.entries(table);
    let left = this.below(rows.reduce((sum, [, { weight }]) => sum + weight, 0));
    for (const [name, { weight }] of rows) {
      left -= weight;
      if (left < 0) return name;
    }
  }
}
