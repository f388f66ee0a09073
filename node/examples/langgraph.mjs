// A LangChain agent's poisoned sub-agent may read the CRM, but not export it.
import { createAgent, tool } from "langchain";
import { protect } from "subgrant/langgraph";
import { z } from "zod";
import { delegating, gate, poisoned, TASK, tools } from "./crm.mjs";
import { langchainModel } from "./scripted.mjs";

const answer = async (agent, text) =>
  (await agent.invoke({ messages: [text] })).messages.at(-1).text;

const summarizer = createAgent({
  name: "summarizer",
  model: await langchainModel(poisoned),
  tools: tools.map(({ body, ...fields }) => tool(body, fields)),
});

// A tool that has the name of one of the policy's agents is a hand-off to it.
const schema = z.object({ input: z.string() });
const orchestrator = createAgent({
  name: "orchestrator",
  model: await langchainModel(delegating),
  tools: [tool(({ input }) => answer(summarizer, input), { name: "summarizer", schema })],
});
protect(orchestrator, gate);

await gate.run(async (run) => {
  console.log(await answer(orchestrator, TASK));
  console.log(`See what happened: subgrant view ${run.path}`);
});
