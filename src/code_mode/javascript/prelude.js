// What a script sees, and its side of the protocol in `../protocol.rs`. `main.rs` runs this as the body of a function
// whose argument is `native`, and then calls the `run` that it finds there.

/** Raise it whenever a script could take another path through the same results. */
const FINGERPRINT = "javascript/1";
const SCRIPT = "script.js";
/** Goes on the script's own first line, so that the line numbers in a stack match its source. */
const OPENING = "(async function () {";

// Keep our own references, since this file or a script replaces these globals.
const { parse, stringify } = JSON;
const RealDate = Date;

function send(header, body = "", atOnce = true) {
  if (!native.send(stringify(header), body.toWellFormed(), atOnce)) {
    throw new RangeError("Cannot hand over more than 64 MiB at once");
  }
}

/** Results that arrived while `ask` was waiting for its answer. */
const early = [];

function receive() {
  const frame = native.receive();
  return { ...parse(frame[0]), body: frame[1] };
}

/** Asks the engine about the recorded catalogue. The answer is the same in every replay, so it is not journaled. */
function ask(question) {
  send({ type: "ask" }, stringify(question));
  for (;;) {
    const message = receive();
    if (message.type === "answer") return parse(message.body) ?? undefined;
    early.push(message);
  }
}

send({ type: "ready", fingerprint: FINGERPRINT });
const start = parse(receive().body);

// The clock and randomness.

let clock = start.at;

globalThis.Date = RealDate.prototype.constructor = new Proxy(RealDate, {
  construct: (target, args, newTarget) => Reflect.construct(target, args.length > 0 ? args : [clock], newTarget),
  apply: () => new RealDate(clock).toString(),
});
RealDate.now = () => clock;
globalThis.performance = { timeOrigin: start.at, now: () => clock - start.at };

let randomState = BigInt(start.seed);
Math.random = () => {
  // SplitMix64.
  randomState = BigInt.asUintN(64, randomState + 0x9e3779b97f4a7c15n);
  let mixed = BigInt.asUintN(64, (randomState ^ (randomState >> 30n)) * 0xbf58476d1ce4e5b9n);
  mixed = BigInt.asUintN(64, (mixed ^ (mixed >> 27n)) * 0x94d049bb133111ebn);
  return Number((mixed ^ (mixed >> 31n)) >> 11n) / 2 ** 53;
};

// Calls.

const open = new Map();
let issued = 0;

function call(kind, name, args) {
  // Create the error now, so that its stack shows the script's line.
  const error = new Error();
  return new Promise((resolve, reject) => {
    send({ type: "call", kind, name }, stringify(args) ?? "", false);
    issued += 1;
    open.set(issued, { resolve, reject, error });
  });
}

function deliver({ id, at, error: message, body }) {
  const { resolve, reject, error } = open.get(id);
  open.delete(id);
  clock = at;
  const value = body === "" ? undefined : parse(body);
  if (message === undefined) return resolve(value);
  error.message = message;
  if (value !== undefined) error.structuredOutput = value;
  reject(error);
}

const tools = Object.create(null);
for (const { name, identifier } of start.tools) {
  tools[identifier] = (args) => call("tool", name, args ?? {});
  if (name !== identifier) Object.defineProperty(tools, name, { value: tools[identifier] });
}

function unknownTool(name) {
  // What `await`, `JSON.stringify` and `String` probe for.
  if (typeof name === "symbol" || ["then", "toJSON", "toString", "valueOf"].includes(name)) return undefined;
  throw new TypeError(ask({ about: "unknown", name: name.toWellFormed() }));
}

// Output.

function show(value) {
  if (typeof value === "string") return value;
  // As JSON it would be `{}`, which hides the missing `await`.
  if (value instanceof Promise) return "[a Promise that lacks its await]";
  if (value instanceof Error) return `${value.name}: ${value.message}`;
  const spell = (_key, member) => {
    if (member instanceof Map) return Object.fromEntries(member);
    if (member instanceof Set) return [...member];
    if (member instanceof Error) return { ...member, name: member.name, message: member.message };
    return typeof member === "bigint" ? String(member) : member;
  };
  if (typeof value !== "object" || value === null) return String(value);
  return stringify(value, spell) ?? String(value);
}

/** The engine ends the run at its limit, so no more than that need be sent. */
const put = (type, text) => send({ type }, text.slice(0, start.limits.outputChars + 1));

function log(...values) {
  const safely = (value) => {
    try {
      return show(value);
    } catch {
      return Object.prototype.toString.call(value);
    }
  };
  put("console", `${values.map(safely).join(" ")}\n`);
}

function image(source) {
  const url = source?.data ? `data:${source.mimeType};base64,${source.data}` : (source?.image_url ?? source);
  const head = typeof url === "string" && /^data:(image\/(?:png|jpeg|gif|webp));base64,/.exec(url);
  const data = head ? url.slice(head[0].length) : "";
  if (data === "" || data.length % 4 !== 0 || /[^A-Za-z0-9+/]/.test(data.replace(/==?$/, ""))) {
    throw new TypeError("image() takes a base64 data URL of a PNG, JPEG, GIF or WebP");
  }
  send({ type: "image", mimeType: head[1] }, data.slice(0, start.limits.outputChars + 4));
}

// Stored values, as JSON.

const stored = new Map(Object.entries(start.store));
const written = new Map();
const sizeOf = (key, json) => (json === undefined ? 0 : key.length + json.length);
let storedChars = [...stored].reduce((sum, [key, json]) => sum + sizeOf(key, json), 0);

function keyFrom(key) {
  if (typeof key !== "string") throw new TypeError(`The key of a stored value must be a string, not ${typeof key}`);
  return key.toWellFormed();
}

function store(given, value) {
  const [key, json] = [keyFrom(given), stringify(value)];
  if (json === undefined && value !== undefined) throw new TypeError(`Cannot store a ${typeof value}: it is not JSON`);
  const total = storedChars - sizeOf(key, stored.get(key)) + sizeOf(key, json);
  const refuse = (chars, limit) => {
    throw new RangeError(`Cannot store "${key.slice(0, 80)}": ${chars} characters are past the limit of ${limit}`);
  };
  if (json?.length > start.limits.valueChars) refuse(json.length, "256 Ki for one value");
  if (total > start.limits.storeChars && total > storedChars) refuse(total, "1 Mi for all values");
  storedChars = total;
  if (json === undefined) stored.delete(key);
  else stored.set(key, json);
  written.set(key, json ?? null);
}

// Ending the run.

function finish(header) {
  send({ type: "end", ...header }, header.failure ? "" : stringify(Object.fromEntries(written)));
  for (;;) native.receive();
}

const outOfMemory = { name: "InternalError", message: start.limits.outOfMemory, stack: "" };

/** The script's own frames, with the columns of line 1 corrected for `OPENING`. */
function stackOf(error) {
  const frames = String(error.stack ?? "").split("\n");
  const unshifted = (_all, column) => `${SCRIPT}:1:${Math.max(1, column - OPENING.length)}`;
  const own = frames.filter((frame) => frame.includes(SCRIPT));
  return own.map((frame) => frame.replace(/script\.js:1:(\d+)/, unshifted)).join("\n");
}

function failureFrom(error) {
  try {
    if (!(error instanceof Error)) return { name: "Error", message: show(error), stack: "" };
    const [name, message, stack] = [String(error.name), String(error.message), stackOf(error)];
    return name === "InternalError" && message.startsWith("out of memory")
      ? { ...outOfMemory, stack }
      : { name, message, stack };
  } catch {
    return { name: "Error", message: "The script threw a value that cannot be shown", stack: "" };
  }
}

function fail(error) {
  const failure = failureFrom(error);
  for (const key of Object.keys(failure)) failure[key] = failure[key].slice(0, 1 << 20).toWellFormed();
  finish({ failure });
}

const wellFormed = (value) => String(value).toWellFormed();

Object.assign(globalThis, {
  tools: new Proxy(Object.freeze(tools), { get: (target, name) => target[name] ?? unknownTool(name) }),
  ALL_TOOLS: start.tools.map(({ identifier, description }) => ({ name: identifier, description })),
  text: (value) => put("text", show(value)),
  console: { log, info: log, warn: log, error: log, debug: log, dir: log, table: log, trace: log },
  image,
  exit: () => finish({}),
  store,
  load: (key) => (stored.has(keyFrom(key)) ? parse(stored.get(keyFrom(key))) : undefined),
  searchTools(query, { limit, namespace } = {}) {
    if (limit !== undefined && !(Number.isInteger(limit) && limit >= 0 && limit < 2 ** 32)) {
      throw new TypeError("The limit of searchTools() must be a whole number");
    }
    const within = namespace ? wellFormed(namespace) : undefined;
    return ask({ about: "search", query: wellFormed(query), limit, namespace: within });
  },
  describeTool: (name) => ask({ about: "tool", name: wellFormed(name) }),
  describeNamespace: (name) => ask({ about: "namespace", name: wellFormed(name) }),
});
for (const name of start.globals) globalThis[name] = (args) => call("global", name, args);

async function main() {
  const value = await native.evaluate(`${OPENING}${start.source}\n})`, SCRIPT)();
  if (value !== undefined) put("text", show(value));
  finish({});
}

function run() {
  native.limitMemory(start.limits.memoryBytes, stringify({ type: "end", failure: outOfMemory }));
  main().catch(fail);
  for (;;) {
    native.runJobs();
    send({ type: "idle", isStuck: open.size === 0 });
    deliver(early.shift() ?? receive());
  }
}

Object.assign(native, { run, fail });
