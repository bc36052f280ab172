/** A command cannot do what it was asked. */
export class CommandError extends Error {
  readonly status: number = 1;

  constructor(problem: string, hint: string) {
    super(`${problem}\n\nhint: ${hint}`);
  }
}

/** The command line itself is wrong. */
export class UsageError extends CommandError {
  override readonly status: number = 2;
}
