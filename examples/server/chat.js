// One conversation of a "chat with your data" backend. A message is Python, which a real backend has a model write.
import { once } from "node:events";
import { formatForModel } from "ipython-provisioner";

/** Runs a message, and streams its output as lines of JSON. The last line has the result. */
export async function answer(client, { code, replaces }, response, signal) {
  if (replaces !== undefined) await goBackBefore(client, replaces);
  response.writeHead(200, { "content-type": "application/x-ndjson" });
  // While this promise is pending the cell is held back, so a slow reader costs no memory.
  const send = (line) =>
    response.write(`${JSON.stringify(line)}\n`) || once(response, "drain", { signal }).catch(() => {});
  const cell = await client.execute(code, { signal, reportFiles: true, onStream: (output) => send({ output }) });
  const { text, images } = await formatForModel(cell);
  response.end(
    `${JSON.stringify({ message: cell.executionCount, status: cell.status, text, images, files: cell.files })}\n`,
  );
}

/** Takes back that message and all after it, with what they did to variables and files. */
async function goBackBefore(client, message) {
  const messages = (await client.checkpoints()).filter(({ undone }) => !undone);
  const index = messages.findIndex(({ cell }) => cell === message);
  if (index < 0) throw Object.assign(new Error(`There is no message ${message} to replace`), { code: "NO_CHECKPOINT" });
  await client.undo(messages.length - index);
}
