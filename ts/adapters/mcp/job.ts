import { onAbort } from "../../common/waiting.js";
import { type Reply, refuse } from "./reply.js";

/** What a tool does with the kernel. It may outlast the call that asked for it. */
export interface Task {
  /** Its name in a sentence, such as `cell`. */
  noun: string;
  /** `show` previews text to whichever call is waiting. */
  run(signal: AbortSignal, show: (text: string) => void): Promise<Reply>;
  /** Takes the output so far, which the reply of `run` then leaves out. */
  takeOutput?(): Promise<Reply> | undefined;
}

/** A task that has begun. */
export class Job {
  readonly task: Task;
  readonly stopping: AbortSignal;
  /** Set once it has ended. */
  reply: Reply | undefined;
  readonly #startedAt = performance.now();
  #follower: { show: (text: string) => void; wake: () => void } | undefined;

  constructor(task: Task, stopping: AbortSignal, explain: (error: Error) => string) {
    this.task = task;
    this.stopping = stopping;
    void task
      .run(stopping, (text) => this.#follower?.show(text))
      .catch((error) => refuse(error.name === "AbortError" ? `The ${task.noun} was stopped.` : explain(error)))
      .then((reply) => {
        this.reply = reply;
        this.#follower?.wake();
      });
  }

  get seconds(): number {
    return Math.round((performance.now() - this.#startedAt) / 1000);
  }

  /** Waits for its end, the `deadline` (on the clock of `performance`) or the signal. One caller at a time. */
  async follow(deadline: number, signal: AbortSignal, show: (text: string) => void): Promise<void> {
    if (this.reply || signal.aborted) return;
    await new Promise<void>((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        stopListening();
        this.#follower = undefined;
        resolve();
      };
      const timer = setTimeout(wake, Math.max(0, deadline - performance.now()));
      const stopListening = onAbort(signal, wake);
      this.#follower = { show, wake };
    });
  }
}
