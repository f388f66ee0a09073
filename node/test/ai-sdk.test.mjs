// The ways to start an AI SDK generation that nobody protected.
import { deepEqual, equal, match, rejects } from "node:assert/strict";
import { test } from "node:test";
import { generateText, stepCountIs, streamText, ToolLoopAgent, tool } from "ai";
import { protect } from "subgrant/ai-sdk";
import { z } from "zod";
import { aiModel, script } from "../examples/scripted.mjs";
import { call, gateOf, inRun } from "./stage.mjs";

const inputSchema = z.object({});

/** A protected lead whose tool `read` calls `start` with the settings of a worker that overreaches. */
async function below(start, { options, gate = gateOf(), freeze } = {}) {
  const [ran, seen] = [[], []];
  const tools = {};
  for (const name of ["read", "send"]) {
    tools[name] = tool({ inputSchema, execute: () => ran.push(name) });
    if (freeze) Object.freeze(tools[name]);
  }
  const model = await aiModel(script("worker", [[call("read", {}), call("send", {})]], seen));
  const execute = () => start({ model, tools, prompt: "sum up", stopWhen: stepCountIs(3) });
  const lead = new ToolLoopAgent({
    id: "lead",
    model: await aiModel(script("lead", [[call("read", {})]], seen)),
    tools: { read: tool({ inputSchema, execute }) },
  });
  const agent = protect(lead, gate, options);
  const found = await inRun(gate, () => agent.generate({ prompt: "go" }));
  return { ran, told: seen.join(), ...found };
}

const STARTS = {
  generateText: (more) => async (settings) => (await generateText({ ...settings, ...more })).text,
  streamText: (more) => (settings) => streamText({ ...settings, ...more, onError() {} }).text,
};
const DENIED = ["lead/worker send scope_not_granted"];

for (const [name, start] of Object.entries(STARTS)) {
  test(`${name} is guarded when it names its own integrations`, async () => {
    const telemetry = { functionId: "worker", integrations: [{}] };
    const { ran, denied, events } = await below(start({ telemetry }));
    deepEqual([ran, denied, events("spawn")[0].task], [["read"], DENIED, "sum up"]);
  });

  test(`${name} with no name is refused before its model is called`, async () => {
    const { ran, told, events } = await below(start({}));
    deepEqual([ran, events("spawn_denied").map((e) => e.agent)], [[], ["unnamed"]]);
    equal(told.includes("sum up"), false);
  });

  test(`${name} runs no tool that it hides from the check`, async (t) => {
    t.mock.method(process, "emitWarning", () => {});
    for (const [more, freeze] of [[{ recordInputs: false }], [{}, true]]) {
      const telemetry = { functionId: "worker", ...more };
      const { ran, told } = await below(start({ telemetry }), { freeze });
      deepEqual(ran, []);
      match(told, /protect\(generateText, gate\)/);
    }
  });

  test(`${name} runs no hidden tool when it names its own integrations`, async (t) => {
    const warn = t.mock.method(process, "emitWarning", () => {});
    const telemetry = { functionId: "worker", integrations: [{}], recordInputs: false };
    const { ran, events } = await below(start({ telemetry }));
    deepEqual([ran, events("flag")[0].kind, warn.mock.callCount()], [[], "silent_child", 2]);
  });

  test(`gap: ${name} with its telemetry off is seen by no hook`, async () => {
    const { ran, allowed } = await below(start({ telemetry: { isEnabled: false } }));
    deepEqual([ran, allowed], [["read", "send"], ["lead read"]]);
  });

  test(`${name} with no tools is only a call of a model`, async () => {
    const model = await aiModel(script("writer", []));
    const { outcomes, spawned, events } = await below(start({ model, tools: undefined }));
    deepEqual([outcomes, spawned, events("spawn_denied")], [["returned"], [], []]);
  });
}

test("an agent and a protected function are guarded with telemetry off or hidden", async () => {
  for (const telemetry of [{ isEnabled: false }, { recordInputs: false }]) {
    const gate = gateOf();
    const generate = protect(generateText, gate, { name: "worker" });
    const starts = [
      (settings) => generate({ ...settings, telemetry }),
      ({ prompt, ...rest }) =>
        new ToolLoopAgent({ id: "worker", ...rest, telemetry }).generate({ prompt }),
    ];
    for (const start of starts) {
      const { ran, denied } = await below(async (it) => (await start(it)).text, { gate });
      deepEqual([ran, denied], [["read"], DENIED]);
    }
  }
});

test("the tools that a protected function adds by itself are its agent's", async () => {
  const gate = gateOf();
  const start = async ({ tools, ...settings }) => {
    const adding = (given) => generateText({ ...given, tools });
    return (await protect(adding, gate, { name: "worker" })(settings)).text;
  };
  const { ran, denied } = await below(start, { gate });
  deepEqual([ran, denied], [["read"], DENIED]);
});

test("a tool that runs elsewhere is refused when its agent starts, or is on the record", async () => {
  const model = await aiModel(script("lead", []));
  const start = () => generateText({ model, prompt: "go", tools: { far: tool({ inputSchema }) } });
  const gate = gateOf();
  protect(generateText, gate);
  await rejects(gate.run(start), /cannot guard "far".*unguarded/);
  protect(generateText, gate, { unguarded: ["far"] });
  const { events } = await inRun(gate, start);
  deepEqual(events("flag")[0].names, ["far"]);
});

test("streams that nobody reads to their end do not use up a chat's places", async () => {
  const [gate, ran] = [gateOf({}, { limits: { max_fanout: 1 } }), []];
  const model = await aiModel(script("worker", [[call("read", {})]]));
  const tools = { read: tool({ inputSchema, execute: () => ran.push("read") }) };
  const settings = { model, tools, stopWhen: stepCountIs(3), onError() {} };
  const agent = protect(new ToolLoopAgent({ id: "worker", ...settings }), gate);
  const stream = protect(streamText, gate, { name: "worker" });
  const starts = [
    () => agent.stream({ prompt: "go" }),
    () => stream({ ...settings, prompt: "go", telemetry: { isEnabled: false } }),
    () => streamText({ ...settings, prompt: "go", telemetry: { functionId: "worker" } }),
  ];
  for (const start of starts) {
    const { fullStream } = await gate.run("chat", start);
    for await (const { type } of fullStream) if (type === "tool-result") break;
  }
  const answer = await gate.run("chat", () => agent.generate({ prompt: "go" }));
  deepEqual([answer.text, ran.length], ["worker is done", 4]);
});

test("with telemetry off, a tool under gate.tool is still checked", async () => {
  const [gate, ran] = [gateOf(), []];
  const execute = gate.tool("send", () => ran.push("send"));
  const model = await aiModel(script("worker", [[call("send", {})]]));
  const settings = { model, prompt: "go", tools: { send: tool({ inputSchema, execute }) } };
  const start = () => generateText({ ...settings, telemetry: { isEnabled: false } });
  const { denied } = await inRun(gate, () => gate.handoff("worker", start));
  deepEqual([ran, denied], [[], DENIED]);
});
