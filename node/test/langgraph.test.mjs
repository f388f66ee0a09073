// The kinds of graph that LangGraph's users build.
import { deepEqual, equal, rejects } from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { RunnableLambda } from "@langchain/core/runnables";
import {
  Command,
  entrypoint,
  MemorySaver,
  MessagesAnnotation,
  START,
  StateGraph,
} from "@langchain/langgraph";
import { createReactAgent } from "@langchain/langgraph/prebuilt";
import { RemoteGraph } from "@langchain/langgraph/remote";
import { createSupervisor } from "@langchain/langgraph-supervisor";
import { createAgent, tool } from "langchain";
import { Gate } from "subgrant";
import { protect } from "subgrant/langgraph";
import { z } from "zod";
import { langchainModel, script } from "../examples/scripted.mjs";
import { call, gateOf, inRun, scratch, TEAM } from "./stage.mjs";

const GO = { messages: ["go"] };
const schema = z.object({});
const toolOf = (name, ran) => tool(() => `${ran.push(name)}`, { name, schema });

/** The settings of an agent that makes one call in each turn. */
async function specOf(name, calls, ran) {
  const own = [...new Set(calls)].filter((each) => !each.startsWith("transfer_to"));
  const turns = calls.map((each) => [call(each, {})]);
  const llm = await langchainModel(script(name, turns));
  return { name, llm, tools: own.map((each) => toolOf(each, ran)) };
}

async function supervised(leads, works, ran, create = createSupervisor) {
  const agents = [createReactAgent(await specOf("worker", works, ran))];
  const { llm, tools } = await specOf("lead", leads, ran);
  return create({ supervisorName: "lead", llm, tools, agents, outputMode: "full_history" });
}

const SUPERVISED = { tools: { ...TEAM.tools, transfer_to_worker: "crm.read" } };

test("a supervisor and its workers are guarded, by the graph or by the factory", async () => {
  const calls = [
    ["transfer_to_worker", "send"],
    ["read", "send"],
  ];
  const ways = [
    async (gate, ran) => protect((await supervised(...calls, ran)).compile(), gate),
    async (gate, ran) =>
      (await supervised(...calls, ran, protect(createSupervisor, gate))).compile(),
  ];
  for (const build of ways) {
    const [gate, ran] = [gateOf({}, SUPERVISED), []];
    const app = await build(gate, ran);
    await app.invoke(GO);
    deepEqual(ran, []);
    const { allowed, denied } = await inRun(gate, () => app.invoke(GO));
    deepEqual(
      [ran, allowed],
      [
        ["read", "send"],
        ["lead/worker read", "lead send"],
      ],
    );
    deepEqual(denied, ["lead/worker send scope_not_granted"]);
  }
});

test("a supervisor that is observed keeps one node, and is then enforced", async (t) => {
  const [store, ran] = [scratch(t), []];
  const leads = ["transfer_to_worker", "transfer_to_worker", "send"];
  async function play(gate, works) {
    const app = protect((await supervised(leads, works, ran)).compile(), gate);
    return inRun(gate, () => app.invoke(GO));
  }
  const { spawned, run } = await play(new Gate(null, { mode: "observe", store }), ["read"]);
  deepEqual(spawned, ["root/lead", "root/lead/worker"]);
  const learned = join(store, "subgrant.yaml");
  execFileSync("subgrant", ["learn", run.path, "-o", learned], { stdio: "pipe" });
  const { denied } = await play(new Gate(learned, { store }), ["read", "send"]);
  deepEqual([ran, denied.length], [["read", "send", "read", "send"], 1]);
});

test("a worker's held call pauses the supervisor's graph, and resumes under another gate", async (t) => {
  const [store, ran, checkpointer] = [scratch(t), [], new MemorySaver()];
  const agents = { ...TEAM.agents, worker: { scopes: ["pay.refund"] } };
  async function play(input) {
    const gate = gateOf({ store }, { ...SUPERVISED, agents });
    const app = protect(
      (await supervised(["transfer_to_worker"], ["pay"], ran)).compile({ checkpointer }),
      gate,
    );
    return inRun(gate, () => app.invoke(input, { configurable: { thread_id: "1" } }), "ticket");
  }
  const { run } = await play(GO);
  deepEqual(ran, []);
  await run.approve((await run.approvals())[0].id, { by: "ana" });
  const { allowed, spawned } = await play(new Command({ resume: true }));
  deepEqual([ran, allowed, spawned], [["pay"], ["lead/worker pay"], ["lead/worker"]]);
});

test("a transfer to a function that runs an agent is a transfer to that agent", async () => {
  const [gate, ran] = [new Gate(null, { mode: "observe", store: ":memory:" }), []];
  const send = () => new Command({ goto: "worker", graph: Command.PARENT });
  const lead = createReactAgent({
    ...(await specOf("lead", ["transfer_to_worker"], ran)),
    tools: [tool(send, { name: "transfer_to_worker", schema })],
  });
  const worker = async (state) =>
    createReactAgent(await specOf("worker", ["read"], ran)).invoke(state);
  const graph = new StateGraph(MessagesAnnotation)
    .addNode("lead", lead, { ends: ["worker"] })
    .addNode("worker", worker)
    .addEdge(START, "lead");
  const app = protect(graph, gate).compile();
  deepEqual((await inRun(gate, () => app.invoke(GO))).allowed, ["root/lead/worker read"]);
});

test("an agent in the functional style, which a tool starts, is a sub-agent", async () => {
  const [gate, ran] = [gateOf(), []];
  const worker = entrypoint("worker", async () => {
    for (const name of ["read", "send"]) {
      await toolOf(name, ran).invoke({ type: "tool_call", name, args: {}, id: name });
    }
    return "done";
  });
  const { llm: model } = await specOf("lead", ["read"], ran);
  const tools = [tool(() => worker.invoke("go"), { name: "read", schema })];
  const lead = protect(createAgent({ name: "lead", model, tools }), gate);
  const { denied } = await inRun(gate, () => lead.invoke(GO));
  deepEqual([ran, denied], [["read"], ["lead/worker send scope_not_granted"]]);
});

test("a runnable as a tool is checked where a node gives it a model's call", async () => {
  const [gate, ran] = [gateOf(), []];
  const send = RunnableLambda.from(() => `${ran.push("send")}`).asTool({ name: "send", schema });
  const asked = { type: "tool_call", name: "send", args: {}, id: "1" };
  const worker = protect(
    entrypoint("worker", () => send.invoke(asked)),
    gate,
  );
  const { denied } = await inRun(gate, () => worker.invoke("go"));
  deepEqual([ran, denied], [[], ["lead/worker send scope_not_granted"]]);
});

test("a graph on another server is refused inside a run, before any request", async () => {
  const [gate, sent] = [gateOf(), []];
  protect(createAgent, gate);
  const client = { runs: { stream: () => sent.push(1) } };
  const remote = new RemoteGraph({ graphId: "far", client });
  await rejects(
    gate.run(() => remote.invoke(GO)),
    /cannot guard "far".*unguarded/,
  );
  equal(sent.length, 0);
});
