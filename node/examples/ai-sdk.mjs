// An AI SDK agent's poisoned sub-agent may read the CRM, but not export it.
import { ToolLoopAgent, tool } from "ai";
import { protect } from "subgrant/ai-sdk";
import { z } from "zod";
import { delegating, gate, poisoned, TASK, tools } from "./crm.mjs";
import { aiModel } from "./scripted.mjs";

const crm = Object.fromEntries(
  tools.map(({ name, schema, body }) => [name, tool({ inputSchema: schema, execute: body })]),
);
const summarizer = new ToolLoopAgent({
  id: "summarizer",
  model: await aiModel(poisoned),
  tools: crm,
});

// A tool that has the name of one of the policy's agents is a hand-off to it.
const ask = tool({
  inputSchema: z.object({ input: z.string() }),
  execute: async ({ input }) => (await summarizer.generate({ prompt: input })).text,
});
const model = await aiModel(delegating);
const orchestrator = protect(
  new ToolLoopAgent({ id: "orchestrator", model, tools: { summarizer: ask } }),
  gate,
);

await gate.run(async (run) => {
  console.log((await orchestrator.generate({ prompt: TASK })).text);
  console.log(`See what happened: subgrant view ${run.path}`);
});
