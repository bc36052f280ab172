// A promise hides a second answer. This looks below it, at the events that the Rust core sends for each request.
import { Engine } from "../../dist/kernel/engine.js";
import { fault, tally } from "./report.js";

const unanswered = new WeakMap();

function listenTo(native) {
  const ids = new Set();
  const take = native.takeEvents.bind(native);
  native.takeEvents = () => {
    const taken = take();
    for (const event of typeof taken === "string" ? JSON.parse(taken) : taken) {
      if (event.type !== "resolved" && event.type !== "rejected") continue;
      tally("answers");
      if (!ids.delete(event.id)) fault("a request was answered twice", event);
    }
    return taken;
  };
  unanswered.set(native, ids);
  return ids;
}

/** From now on, a second answer to any request is a fault. */
export function countAnswers() {
  const { request } = Engine.prototype;
  Engine.prototype.request = function (send, ...rest) {
    const ids = unanswered.get(this.native) ?? listenTo(this.native);
    const noting = (id) => {
      ids.add(id);
      send(id);
    };
    return request.call(this, noting, ...rest);
  };
}
