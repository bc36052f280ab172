// node examples/ai-sdk.js PROVIDER/MODEL, with a key in AI_GATEWAY_API_KEY
import { generateText, isStepCount } from "ai";
import { pythonTool } from "ipython-provisioner/ai-sdk";

const python = pythonTool();
const { text } = await generateText({
  model: process.argv[2],
  prompt: "Which is the first prime above a million?",
  tools: { python },
  stopWhen: isStepCount(10),
});
console.log(text);
await python.dispose();
