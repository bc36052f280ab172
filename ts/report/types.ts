/** What a cell did to the variables. Each list is sorted. */
export interface CellChanges {
  added: string[];
  /** Bound to another value, or changed in place. */
  changed: string[];
  removed: string[];
  /** Within the cell's reach, but too large or too opaque to tell. */
  unknown: string[];
}

/** One of the user's variables, in a few words. */
export interface VariableInfo {
  name: string;
  /** The name of its class. */
  type: string;
  /** Its shape, columns, length or short value. */
  summary: string;
}

/** A Jupyter notebook in nbformat 4. Its JSON is an `.ipynb` file. */
export interface Notebook {
  nbformat: 4;
  nbformat_minor: number;
  metadata: Record<string, unknown>;
  cells: {
    cell_type: "code";
    id: string;
    execution_count: number;
    metadata: Record<string, unknown>;
    source: string;
    outputs: ({ output_type: string } & Record<string, unknown>)[];
  }[];
}
