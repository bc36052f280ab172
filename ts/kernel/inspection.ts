/** What a cell did to the variables. Each list is sorted. */
export interface CellChanges {
  /** Not bound before the cell. */
  added: string[];
  /** Bound to another value, or changed in place. */
  changed: string[];
  /** Bound before the cell, and no longer. */
  removed: string[];
  /** Within the cell's reach, but too large or too opaque to tell. */
  unknown: string[];
}

/** One of the user's variables, in a few words. */
export interface VariableInfo {
  /** What it is bound to in `__main__`. */
  name: string;
  /** The name of its class. */
  type: string;
  /** Its shape, columns, length or short value. */
  summary: string;
}

/** A Jupyter notebook in nbformat 4. Its JSON is an `.ipynb` file. */
export interface Notebook {
  /** The major version of Jupyter's format. */
  nbformat: 4;
  /** Its minor version: one in which cells have ids. */
  nbformat_minor: number;
  /** Tells Jupyter which kernel and language to open it with. */
  metadata: Record<string, unknown>;
  /** One for each cell that has finished, oldest first, with its outputs in Jupyter's own shapes. */
  cells: {
    cell_type: "code";
    id: string;
    execution_count: number;
    metadata: Record<string, unknown>;
    source: string;
    outputs: ({ output_type: string } & Record<string, unknown>)[];
  }[];
}
