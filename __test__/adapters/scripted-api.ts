// A model on the loopback interface that speaks three providers' protocols. It makes one call, and then ends.
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";

// biome-ignore lint/suspicious/noExplicitAny: the tests look into each protocol's own shapes.
export type Wire = any;

function anthropic(request: Wire, input: object, response: ServerResponse): Wire {
  const result = request.messages
    .flatMap(({ content }: Wire) => content)
    .find(({ type }: Wire) => type === "tool_result");
  const name = request.tools?.find((tool: Wire) => tool.name.endsWith("python"))?.name;
  const calls = name && !result;
  const block = calls ? { type: "tool_use", id: "toolu_1", name, input } : { type: "text", text: "Done." };
  const [stop_reason, usage] = [calls ? "tool_use" : "end_turn", { input_tokens: 1, output_tokens: 1 }];
  const message = { id: `msg_${calls ? 1 : 2}`, type: "message", role: "assistant", model: request.model, usage };
  if (!request.stream) {
    send(response, { ...message, content: [block], stop_reason });
    return result;
  }
  const delta = calls
    ? { type: "input_json_delta", partial_json: JSON.stringify(input) }
    : { type: "text_delta", text: "" };
  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const event of [
    { type: "message_start", message: { ...message, content: [] } },
    { type: "content_block_start", index: 0, content_block: calls ? { ...block, input: {} } : block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason }, usage },
    { type: "message_stop" },
  ]) {
    response.write(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
  }
  response.end();
  return result;
}

function responses(request: Wire, input: object, response: ServerResponse): Wire {
  const result = request.input.find(({ type }: Wire) => type === "function_call_output");
  const item = result
    ? { type: "message", role: "assistant", content: [{ type: "output_text", text: "Done.", annotations: [] }] }
    : { type: "function_call", call_id: "call_1", name: "python", arguments: JSON.stringify(input) };
  send(response, {
    id: "resp_1",
    object: "response",
    status: "completed",
    output: [{ id: "item_1", status: "completed", ...item }],
  });
  return result;
}

function chatCompletions(request: Wire, input: object, response: ServerResponse): Wire {
  const result = request.messages.find(({ role }: Wire) => role === "tool");
  const call = { id: "call_1", type: "function", function: { name: "python", arguments: JSON.stringify(input) } };
  const message = result
    ? { role: "assistant", content: "Done." }
    : { role: "assistant", content: null, tool_calls: [call] };
  send(response, { id: "chat_1", choices: [{ index: 0, message, finish_reason: result ? "stop" : "tool_calls" }] });
  return result;
}

const send = (response: ServerResponse, body: object) =>
  response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(body));

const PROTOCOLS = { "/v1/messages": anthropic, "/v1/responses": responses, "/v1/chat/completions": chatCompletions };

/** `result` becomes the tool's result, as the provider was sent it. */
export async function scriptedApi(input: object): Promise<{ url: string; result?: Wire }> {
  const api: { url: string; result?: Wire } = { url: "" };
  const server = createServer(async (request, response) => {
    const protocol = PROTOCOLS[request.url?.split("?")[0] as keyof typeof PROTOCOLS];
    if (protocol) api.result = protocol(await json(request), input, response) ?? api.result;
    else response.writeHead(404).end();
  });
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server.listen(0, "127.0.0.1"), "listening");
  api.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return api;
}
