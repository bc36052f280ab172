// CommonJS, since only its `require` is at once lazy, synchronous and followed by bundlers.
export = (): typeof import("zod") => require("zod");
