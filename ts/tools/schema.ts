import { messageOf } from "../common/errors.js";
import { readInput } from "./ipython-calls.js";
import type { IpythonTool, IpythonToolInput } from "./ipython-types.js";

/** The tool's arguments, as JSON Schema. `undo` is there only with `history`. */
export type PythonJsonSchema = {
  /** The arguments are named. */
  type: "object";
  /** Each with what the model is told of it. */
  properties: {
    code: { type: "string"; description: string };
    timeout: { type: "number"; description: string };
    undo?: { type: "integer"; description: string };
  };
  /** The others may be left out. */
  required: ["code"];
  /** An argument that does not exist is refused. */
  additionalProperties: false;
};

/** The same, and also a Standard Schema. */
export type PythonSchema = PythonJsonSchema & {
  /** As standardschema.dev describes it, with JSON Schema. It is not enumerable. */
  readonly "~standard": {
    readonly version: 1;
    readonly vendor: string;
    readonly types?: { readonly input: IpythonToolInput; readonly output: IpythonToolInput } | undefined;
    readonly validate: (value: unknown) => { value: IpythonToolInput } | { issues: { message: string }[] };
    readonly jsonSchema: Record<"input" | "output", () => PythonJsonSchema>;
  };
};

export function schemaOf(parameters: IpythonTool["parameters"]): PythonSchema {
  // A copy each time, since frameworks rewrite the schemas that they are given.
  const json = () => structuredClone({ ...parameters, additionalProperties: false }) as PythonJsonSchema;
  const validate = (value: unknown) => {
    try {
      return { value: readInput(value) };
    } catch (error) {
      return { issues: [{ message: messageOf(error) }] };
    }
  };
  const standard = { version: 1, vendor: "ipython-provisioner", validate, jsonSchema: { input: json, output: json } };
  return Object.defineProperty(json(), "~standard", { value: standard }) as PythonSchema;
}
