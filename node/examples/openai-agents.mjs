// An OpenAI agent's poisoned sub-agent may read the CRM, but not export it.
import { Agent, run as runAgent, tool } from "@openai/agents-core";
import { protect } from "subgrant/openai-agents";
import { delegating, gate, poisoned, TASK, tools } from "./crm.mjs";
import { openaiModel } from "./scripted.mjs";

const summarizer = new Agent({
  name: "summarizer",
  model: await openaiModel(poisoned),
  tools: tools.map(({ schema, body, ...fields }) =>
    tool({ ...fields, parameters: schema, execute: body }),
  ),
});
const orchestrator = new Agent({
  name: "orchestrator",
  model: await openaiModel(delegating),
  tools: [summarizer.asTool({})],
});
protect(orchestrator, gate);

await gate.run(async (run) => {
  console.log((await runAgent(orchestrator, TASK)).finalOutput);
  console.log(`See what happened: subgrant view ${run.path}`);
});
