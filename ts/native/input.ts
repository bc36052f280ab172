/**
 * What may be sent where Rust takes a `T`. The generated types list every field, but serde fills in those that have a
 * default, and JSON drops what is undefined. So names and types are checked, and only Rust knows what is required.
 */
export type Input<T> = T extends object ? { readonly [Key in keyof T]?: Input<T[Key]> | undefined } : T;
