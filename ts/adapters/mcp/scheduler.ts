// Answers every MCP call before the client's timeout, however long its work takes.
//
// Invariant: one job runs at a time, and each piece of its output goes into exactly one reply. Calls take turns in
// order of arrival. Each gives up its turn within `replyAfterMs` of its arrival, so no call is
// late for having queued. The SDK drops the reply to a cancelled call, so that call leaves all output for the
// next reply. What can still fail: a cancellation that crosses its reply on the wire loses that reply.

import type { CallToolResult, ServerContext } from "@modelcontextprotocol/server";
import { onAbort } from "../../common/waiting.js";
import { Job, type Task } from "./job.js";
import { Progress } from "./progress.js";
import { joinReplies, type Reply, refuse, say, toToolResult, withinLimit } from "./reply.js";

/** How many undelivered replies are kept. Only several cancelled calls in a row leave more than one. */
const MAX_UNDELIVERED = 3;

type Follow = (job: Job) => Promise<void>;

export class CallScheduler {
  readonly #replyAfterMs: number;
  readonly #explain: (error: Error) => string;
  /** One for each task that is running or waiting for its turn. */
  readonly #stops = new Set<AbortController>();
  #turn: Promise<unknown> = Promise.resolve();
  /** The job whose result has not been sent to the client. */
  #job: Job | undefined;
  /** Output for the next reply, such as the results of earlier jobs that ended while no call was waiting. */
  #undelivered: Reply[] = [];

  constructor(replyAfterMs: number, explain: (error: Error) => string) {
    this.#replyAfterMs = replyAfterMs;
    this.#explain = explain;
  }

  /** Begins a task, unless an earlier one has outlasted its call. Cancelling this call stops the task. */
  start(task: Task, context: ServerContext): Promise<CallToolResult> {
    const cancelled = context.mcpReq.signal;
    const stop = new AbortController();
    this.#stops.add(stop);
    const stopListening = onAbort(cancelled, () => stop.abort());

    const answer = this.#inTurn(context, async (follow) => {
      const earlier = this.#job;
      if (earlier?.stopping.aborted) await follow(earlier);
      if (cancelled.aborted || stop.signal.aborted) return refuse(`The ${task.noun} was stopped before it began.`);
      if (earlier && !earlier.reply) return refuse(`Not run: the earlier ${stateOf(earlier)}`);
      if (earlier?.reply) {
        const [opening, closing] = [`[the earlier ${earlier.task.noun} has ended]`, "[end of the earlier output]"];
        this.#keepForNextReply(joinReplies(say(opening), earlier.reply, say(closing)));
      }
      const run: Task["run"] = (...args) => task.run(...args).finally(() => this.#stops.delete(stop));
      this.#job = new Job({ ...task, run }, stop.signal, this.#explain);
      return this.#report(follow, cancelled);
    });
    return answer.finally(() => {
      stopListening();
      if (this.#job?.stopping !== stop.signal) this.#stops.delete(stop);
    });
  }

  /**
   * Waits for more of the running job, for at most `seconds`. Cancelling this call leaves the job running.
   * With no job, `whenIdle` gives the reply, and is told how many milliseconds it may take.
   */
  wait(
    context: ServerContext,
    seconds: number | undefined,
    whenIdle: (ms: number) => Promise<Reply>,
  ): Promise<CallToolResult> {
    const patienceMs = Math.min(this.#replyAfterMs, (seconds ?? Infinity) * 1000);
    const until = performance.now() + (seconds === undefined ? 0 : patienceMs);
    const answer = (follow: Follow) =>
      this.#job
        ? this.#report(follow, context.mcpReq.signal)
        : whenIdle(until - performance.now()).catch((error) => refuse(this.#explain(error)));
    return this.#inTurn(context, answer, patienceMs);
  }

  stop(context: ServerContext): Promise<CallToolResult> {
    const wasBusy = this.#stops.size > 0;
    this.stopAll();
    return this.#inTurn(context, async (follow) => {
      if (wasBusy && !this.#job) return say("Stopped. The output went to the call that was waiting for it.");
      // This call asked for the interrupt, so it is not an error.
      return { ...(await this.#report(follow, context.mcpReq.signal)), isError: false };
    });
  }

  /** Stops every task without queueing: the call at the head of the queue may be waiting for that very task. */
  stopAll(): void {
    for (const stop of this.#stops) stop.abort();
  }

  async #report(follow: Follow, cancelled: AbortSignal): Promise<Reply> {
    const job = this.#job;
    if (!job) return say("Nothing is running.");
    await follow(job);
    if (cancelled.aborted) return refuse("Cancelled.");
    const final = job.reply;
    const output = final ?? (await job.task.takeOutput?.());
    const running = final ? [] : [say(`[running] The ${stateOf(job)}`)];
    const reply = await withinLimit(joinReplies(...this.#undelivered, ...(output ? [output] : []), ...running));
    if (cancelled.aborted) {
      // This reply will be dropped. A final reply stays in `job.reply` for the next call, but the output of a running
      // job can be taken only once, so it is kept here.
      if (output && !final) this.#keepForNextReply(output);
      return refuse("Cancelled.");
    }
    this.#undelivered = [];
    if (final) this.#job = undefined;
    return reply;
  }

  #keepForNextReply(reply: Reply): void {
    this.#undelivered = [...this.#undelivered, reply].slice(-MAX_UNDELIVERED);
  }

  #inTurn(
    context: ServerContext,
    answer: (follow: Follow) => Promise<Reply>,
    patienceMs = this.#replyAfterMs,
  ): Promise<CallToolResult> {
    const deadline = performance.now() + patienceMs;
    const progress = new Progress(context.mcpReq);
    const follow: Follow = (job) => job.follow(deadline, context.mcpReq.signal, (text) => progress.add(text));
    const reply = this.#turn.then(() => answer(follow)).finally(() => progress.close());
    // The caller gets a rejection below. The queue only needs to know that this turn is over.
    this.#turn = reply.catch(() => {});
    return reply.then(toToolResult);
  }
}

function stateOf({ task, stopping, seconds }: Job): string {
  return stopping.aborted
    ? `${task.noun} has been told to stop, and has not ended yet. Call \`wait\` to see it end.`
    : `${task.noun} is still running after ${seconds} s. Call \`wait\` for more of it, or \`stop\` to interrupt it.`;
}
