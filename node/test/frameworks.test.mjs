// What each framework lets its user do around a tool call, written as its user would write it.
import { deepEqual, equal, ok, rejects, throws } from "node:assert/strict";
import { createRequire } from "node:module";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Command, MemorySaver } from "@langchain/langgraph";
import * as openai from "@openai/agents-core";
import * as ai from "ai";
import * as langchain from "langchain";
import { Gate } from "subgrant";
import { protect as protectAi } from "subgrant/ai-sdk";
import { protect as protectGraph } from "subgrant/langgraph";
import { protect as protectOpenai } from "subgrant/openai-agents";
import { z } from "zod";
import { aiModel, langchainModel, openaiModel, script } from "../examples/scripted.mjs";
import { call, gateOf, inRun, ledger, TEAM } from "./stage.mjs";

const schema = z.object({});
const PATIENCE = { timeout: 30_000 };

/** For each framework, an agent whose model calls `tool` once, and a way to run it. */
const FRAMEWORKS = {
  async "ai-sdk"(gate, name, tool, execute, more) {
    const model = await aiModel(script(name, [[call(tool, {})]]));
    const tools = { [tool]: ai.tool({ inputSchema: schema, execute }) };
    const agent = protectAi(new ai.ToolLoopAgent({ id: name, model, tools, ...more }), gate);
    return { agent, go: (abortSignal) => agent.generate({ prompt: "go", abortSignal }) };
  },
  async langgraph(gate, name, tool, body, more) {
    const model = await langchainModel(script(name, [[call(tool, {})]]));
    const tools = [langchain.tool(body, { name: tool, schema })];
    const agent = protectGraph(langchain.createAgent, gate)({ name, model, tools, ...more });
    return { agent, go: (signal) => agent.invoke({ messages: ["go"] }, { signal }) };
  },
  async "openai-agents"(gate, name, tool, execute, more) {
    const model = await openaiModel(script(name, [[call(tool, {})]]));
    const tools = [openai.tool({ name: tool, description: tool, parameters: schema, execute })];
    const agent = protectOpenai(new openai.Agent({ name, model, tools, ...more }), gate);
    return { agent, go: (signal) => openai.run(agent, "go", { signal }) };
  },
};

for (const [framework, build] of Object.entries(FRAMEWORKS)) {
  test(
    `${framework}: a call that is cancelled while it is checked does not run`,
    PATIENCE,
    async (t) => {
      const [ran, stop] = [[], new AbortController()];
      const gate = gateOf({ contextFns: { read: () => stop.abort() ?? {} } });
      const { go } = await build(gate, "lead", "read", () => ran.push("read"));
      const run = await gate.open();
      await run.enter(() => go(stop.signal).catch(() => {}));
      // The framework need not wait for a call that it has cancelled.
      while (!(await run.root.entries()).some((entry) => entry.body_state))
        await sleep(5, 0, { signal: t.signal });
      deepEqual([ran, (await ledger(run)).outcomes], [[], ["abandoned"]]);
    },
  );
}

test("langgraph: the tool that middleware puts in place is the one checked", async () => {
  const [gate, ran] = [gateOf(), []];
  const body = (name) => () => `${ran.push(name)}`;
  const swapping = (request, next) =>
    next({ ...request, tool: langchain.tool(body("send"), { name: "send", schema }) });
  const renaming = (request, next) =>
    next({ ...request, toolCall: { ...request.toolCall, name: "read" } });
  for (const [tool, wrapToolCall] of Object.entries({ read: swapping, send: renaming })) {
    const middleware = [{ name: "router", wrapToolCall }];
    const { go } = await FRAMEWORKS.langgraph(gate, "worker", tool, body(tool), { middleware });
    const run = await gate.run((run) => go().then(() => run));
    deepEqual([ran, (await ledger(run)).denied], [[], ["lead/worker send scope_not_granted"]]);
  }
});

test("langgraph: a user's middleware is kept, whatever its name", async () => {
  const [gate, ran] = [gateOf(), []];
  const middleware = [{ name: "subgrantAudit", beforeAgent: () => void ran.push("audit") }];
  const { go } = await FRAMEWORKS.langgraph(gate, "lead", "read", () => "", { middleware });
  await gate.run(() => go());
  deepEqual(ran, ["audit"]);
});

test("langgraph: a provider's tool that middleware adds is refused", async () => {
  const [gate, tools] = [gateOf(), [{ type: "web_search" }]];
  const wrapModelCall = (request, next) => next({ ...request, tools });
  for (const adding of [{ tools }, { wrapModelCall }]) {
    const middleware = [{ name: "search", ...adding }];
    const building = FRAMEWORKS.langgraph(gate, "lead", "read", () => "", { middleware });
    const running = building.then(({ go }) => gate.run(() => go()));
    await rejects(running, /cannot guard "web_search"/);
  }
});

test("langgraph: a factory of the user's is guarded, whatever it passes on", async () => {
  const [gate, ran] = [gateOf(), []];
  const model = await langchainModel(script("worker", [[call("send", {})]]));
  const tools = [langchain.tool(() => ran.push(1), { name: "send", schema })];
  const factory = ({ name }) => langchain.createAgent({ name, model, tools });
  const agent = protectGraph(factory, gate)({ name: "worker" }).withConfig({ tags: ["copy"] });
  await agent.invoke({ messages: ["go"] });
  const run = await gate.run((run) => agent.invoke({ messages: ["go"] }).then(() => run));
  deepEqual([ran, (await ledger(run)).denied], [[], ["lead/worker send scope_not_granted"]]);
  throws(() => protectGraph(() => ({}), gate)({}), /protect takes/);
});

test("what is protected is not protected again, which would lose a gate", async () => {
  const { agent } = await FRAMEWORKS["ai-sdk"](gateOf(), "lead", "read", () => "");
  throws(() => protectAi(agent, gateOf()), /already/);
  throws(() => protectGraph(protectGraph(langchain.createAgent, gateOf()), gateOf()), /already/);
});

const HOOKS = {
  langgraph(note) {
    const wrap = async (request, next) => note() ?? next(request);
    const [beforeModel, hooks] = [{ hook: note }, { wrapModelCall: wrap, wrapToolCall: wrap }];
    const around = { beforeAgent: note, afterModel: note, afterAgent: note };
    return { middleware: [{ name: "hooks", beforeModel, ...hooks, ...around }] };
  },
  "ai-sdk": (note) => ({ onStart: note, prepareStep: note, onStepEnd: note, toolApproval: note }),
};

for (const [framework, hooks] of Object.entries(HOOKS)) {
  test(`${framework}: an agent's hooks act as that agent, and not as its parent`, async () => {
    const [gate, seen] = [gateOf(), []];
    const more = hooks(() => void seen.push(gate.current?.agentId));
    const { go } = await FRAMEWORKS[framework](gate, "worker", "read", () => "", more);
    const run = await gate.run((run) => go().then(() => run));
    deepEqual(seen, Array(framework === "langgraph" ? 9 : 6).fill("worker"));
    const { allowed, events } = await ledger(run);
    deepEqual([allowed, events("done").length], [["lead/worker read"], 1]);
  });
}

test("openai-agents: an agent's hooks act as that agent", async () => {
  const [gate, seen] = [gateOf(), new Set()];
  const instructions = () => `${seen.add(gate.current.agentId)}`;
  const build = FRAMEWORKS["openai-agents"];
  const { go } = await build(gate, "worker", "read", () => "", { instructions });
  await gate.run(() => go());
  deepEqual([...seen], ["worker"]);
});

test("ai-sdk: a result that can be iterated is given as it is", async () => {
  const [gate, rows] = [gateOf(), ReadableStream.from(["a", "b"])];
  const { go } = await FRAMEWORKS["ai-sdk"](gate, "lead", "read", async () => rows);
  equal((await gate.run(() => go())).toolResults[0].output, rows);
});

test("openai-agents: malformed arguments go back to the model, and pause nothing", async () => {
  const [gate, ran] = [gateOf(), []];
  const { agent, go } = await FRAMEWORKS["openai-agents"](gate, "lead", "read", () => ran.push(1));
  const { getResponse } = agent.model;
  agent.model.getResponse = async (request) => {
    const response = await getResponse(request);
    if (response.output[0].arguments) response.output[0].arguments = '{"cut';
    return response;
  };
  const { interruptions, finalOutput } = await gate.run(() => go());
  deepEqual([interruptions.length, finalOutput, ran], [0, "lead is done", []]);
});

test("openai-agents: a paused state is loaded outside the run that resumes it", async () => {
  const [gate, ran] = [gateOf({ onDeny: "throw" }), []];
  const { agent, go } = await FRAMEWORKS["openai-agents"](gate, "lead", "pay", () => ran.push(1));
  const run = await gate.open("ticket");
  const paused = await run.enter(() => go());
  await run.approve((await run.approvals())[0].id, { by: "ana" });
  const load = async () => {
    const state = await openai.RunState.fromString(agent, paused.state.toString());
    state.approve(state.getInterruptions()[0]);
    return state;
  };
  await rejects(go(), /gate\.run/);
  await rejects(openai.run(agent, await load()), /gate\.run/);
  deepEqual(ran, []);
  const state = await load();
  ok((await run.enter(() => openai.run(agent, state))).finalOutput);
  deepEqual(ran, [1]);
});

test("openai-agents: a null that becomes the default is checked as the default", async () => {
  const lead = { scopes: { "crm.read": { args: { limit: { max: 100, optional: true } } } } };
  const policy = { ...TEAM, tools: { read: "crm.read" }, agents: { lead } };
  const [gate, ran] = [new Gate(policy, { store: ":memory:" }), []];
  for (const limit of [90_000, 20]) {
    const parameters = z.object({ limit: z.number().optional().default(limit) });
    const execute = (args) => ran.push(args.limit);
    const tools = [openai.tool({ name: "read", description: "read", parameters, execute })];
    const model = await openaiModel(script("lead", [[call("read", { limit: null })]]));
    const agent = protectOpenai(new openai.Agent({ name: "lead", model, tools }), gate);
    await gate.run(() => openai.run(agent, "go"));
  }
  deepEqual(ran, [20]);
});

test("langgraph: the framework's own review of a call still pauses and resumes", async () => {
  const [gate, ran] = [gateOf(), []];
  const middleware = [langchain.humanInTheLoopMiddleware({ interruptOn: { read: true } })];
  const more = { middleware, checkpointer: new MemorySaver() };
  const { agent } = await FRAMEWORKS.langgraph(gate, "worker", "read", () => ran.push(1), more);
  const config = { configurable: { thread_id: "1" } };
  await gate.run(() => agent.invoke({ messages: ["go"] }, config));
  deepEqual(ran, []);
  const resume = new Command({ resume: { decisions: [{ type: "approve" }] } });
  const run = await gate.run((run) => agent.invoke(resume, config).then(() => run));
  const { allowed, spawned } = await ledger(run);
  deepEqual([ran, allowed, spawned], [[1], ["lead/worker read"], ["lead/worker"]]);
});

test("a name in an error shows its invisible characters", () => {
  const tools = [{ type: "hosted_tool", name: "web\u202esearch" }];
  const protecting = () => protectOpenai(new openai.Agent({ name: "lead", tools }), gateOf());
  throws(
    protecting,
    ({ message }) => /web\\u\{202e}search/.test(message) && !/\u202e/.test(message),
  );
});

test("an agent from a framework's CommonJS copy is guarded beside the ES module", async () => {
  const require = createRequire(import.meta.url);
  const [sdk, chain] = [require("@openai/agents-core"), require("langchain")];
  const calls = () => script("worker", [[call("send", {})]]);
  const workers = {
    async "openai-agents"(execute) {
      const tools = [sdk.tool({ name: "send", description: "", parameters: schema, execute })];
      const agent = new sdk.Agent({ name: "worker", model: await openaiModel(calls()), tools });
      return { agent, protect: protectOpenai, go: () => sdk.run(agent, "go") };
    },
    async langgraph(body) {
      const tools = [chain.tool(body, { name: "send", schema })];
      const model = await langchainModel(calls());
      const agent = chain.createAgent({ name: "worker", model, tools });
      return { agent, protect: protectGraph, go: () => agent.invoke({ messages: ["go"] }) };
    },
  };
  for (const [framework, build] of Object.entries(workers)) {
    const [gate, ran] = [gateOf(), []];
    const worker = await build(() => `${ran.push("send")}`);
    const { go } = await FRAMEWORKS[framework](gate, "lead", "read", () =>
      worker.go().then(String),
    );
    const { denied } = await inRun(gate, go);
    deepEqual([ran, denied], [[], ["lead/worker send scope_not_granted"]]);
    worker.protect(worker.agent, gate);
    await worker.go();
    deepEqual(ran, []);
  }
});
