import * as check from "../common/checks.js";

/** Options of `set`. */
export interface SetOptions {
  /** Makes a table of an array of rows, or of Arrow IPC bytes. `dataframe` is pandas if the kernel has it, else polars. */
  as?: "dataframe" | "pandas" | "polars" | undefined;
  /** The columns of those rows whose values become `Decimal`s, or dates without a time. */
  columns?: Readonly<Record<string, "decimal" | "date">> | undefined;
  /** Stops the call, which then rejects. */
  signal?: AbortSignal | undefined;
}

/** Options of `get`. */
export interface GetOptions {
  /** `records` gives a table as an object for each row, and `arrow` as an Arrow IPC stream. `value` by default. */
  format?: "value" | "records" | "arrow" | undefined;
  /** Gives only this many of a table's first rows. All by default. */
  maxRows?: number | undefined;
  /** Stops the call, which then rejects. */
  signal?: AbortSignal | undefined;
}

/** Hands values to a kernel, and reads them, without a cell. */
export interface KernelValues {
  /** Binds a variable. It is saved as a cell's work is, and stays when a later cell is undone. */
  set(name: string, value: unknown, options?: SetOptions): Promise<void>;
  /** A table's rows. */
  get<Row = Record<string, unknown>>(
    expression: string,
    options: GetOptions & Record<"format", "records">,
  ): Promise<Row[]>;
  /** A table as an Arrow IPC stream. */
  get(expression: string, options: GetOptions & Record<"format", "arrow">): Promise<Uint8Array>;
  /** The value of a Python expression. It is no cell: it has no number, and an undo passes over it. */
  get<Value = unknown>(expression: string, options?: GetOptions): Promise<Value>;
}

const KEYWORDS = new Set(
  `False None True and as assert async await break class continue def del elif else except finally for from global if
  import in is lambda nonlocal not or pass raise return try while with yield`.split(/\s+/),
);

export const checkName = check.expecting(
  "a name that a Python variable can have",
  (name) =>
    typeof name === "string" &&
    /^[\p{XID_Start}_]\p{XID_Continue}*$/u.test(name) &&
    !KEYWORDS.has(name) &&
    !/^__.*__$/.test(name),
);

/** Python reads the names in a cell's source in this form. */
export const normalName = (name: string): string => name.normalize("NFKC");

export const checkInputs: check.Check = (inputs, name) => {
  check.object(inputs, name);
  for (const key of Object.keys(inputs as object)) checkName(key, `${name}.${key}`);
};

const checkSetFields = check.onlyOptions<SetOptions>({
  as: check.oneOf("dataframe", "pandas", "polars"),
  columns: check.recordOf(check.oneOf("decimal", "date")),
  signal: check.signal,
});
const checkRows = check.expecting(
  "an array of objects, or Arrow IPC bytes",
  (rows) => ArrayBuffer.isView(rows) || (Array.isArray(rows) && rows.every(check.isObject)),
);

export function checkSet(name: string, value: unknown, options: SetOptions): void {
  checkName(name, "name");
  checkSetFields(options, "options");
  if (options.as) checkRows(value, "value");
  if (!options.as || !Array.isArray(value))
    check.absent("left out, except for rows with `as`")(options.columns, "columns");
}

const checkGetFields = check.onlyOptions<GetOptions>({
  format: check.oneOf("value", "records", "arrow"),
  maxRows: check.wholeFrom(0),
  signal: check.signal,
});

export function checkGet(expression: string, options: GetOptions): void {
  check.systemText(expression, "expression");
  checkGetFields(options, "options");
  const isTable = options.format && options.format !== "value";
  if (!isTable) check.absent('left out, unless `format` is "records" or "arrow"')(options.maxRows, "maxRows");
}
