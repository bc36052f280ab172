/** Written by `npm version`. It is not read from package.json, which a bundle leaves behind. */
export const version: string = "0.1.0";
