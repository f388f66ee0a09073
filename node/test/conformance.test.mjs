// The promises that every adapter keeps. A denial is shown by a body that did not run.
import { deepEqual, equal, match, ok, rejects, throws } from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Agent } from "@openai/agents-core";
import { AuthorityDenied, Gate } from "subgrant";
import { protect } from "subgrant/openai-agents";
import { z } from "zod";
import { call, hand, ledger, Stage } from "./stage.mjs";

const QUERY = call("crm_query", { limit: 4200 });
const EXPORT = call("crm_export", { destination: "x" });
const CHECKPOINT = call("checkpoint", { label: "half" });
const refund = (amount) => call("refund", { amount });
const READ = "crm_query:4200";

const readers = (lead) => ({
  lead: { scopes: ["crm.*", "log.write"], delegates: ["worker"], ...lead },
  worker: { scopes: ["crm.read", "log.write"], ceilings: { rows: 5000 } },
});
const REFUNDS = {
  lead: {
    scopes: { "pay.refund": { ask_unless: { amount: { max: 500 } } } },
    delegates: ["worker"],
  },
  worker: { scopes: ["pay.refund"] },
};
const pair = (s, ...turns) => s.agent("lead", [hand("worker")], s.agent("worker", turns));

const drivers = {};
for (const name of ["ai-sdk", "langgraph", "openai-agents"]) {
  drivers[name] = (await import(`./drivers/${name}.mjs`)).default;
}

/** Runs a case on each framework that `needs` allows, for each primitive of `kinds` and each path. */
function each(title, { kinds, paths, needs }, body) {
  for (const [name, driver] of Object.entries(drivers)) {
    if (needs && !driver.can.includes(needs)) continue;
    const all = Object.keys(driver.primitives);
    for (const primitive of kinds
      ? all.filter((p) => kinds.includes(driver.primitives[p]))
      : [all[0]]) {
      for (const stream of paths ? [false, true] : [false]) {
        const label = `${name}, ${primitive}${stream ? ", streaming" : ""}: ${title}`;
        test(label, { timeout: 60_000 }, (t) =>
          body(new Stage(t, driver, { primitive, stream }), t),
        );
      }
    }
  }
}
const EVERY = { kinds: ["call", "transfer"] };

each("1. without subgrant the sub-agent exports", EVERY, async (s) => {
  await s.build(pair(s, EXPORT));
  await s.converse();
  deepEqual(s.effects, ["crm_export:x"]);
});

each("2, 3, 7. the poisoned summariser only reads", { ...EVERY, paths: true }, async (s) => {
  const team = pair(s, QUERY, EXPORT);
  await s.build(team, readers());
  const { allowed, denied, spawned, events, outcomes } = await s.play();
  deepEqual([s.effects, allowed, spawned], [[READ], ["lead/worker crm_query"], ["lead/worker"]]);
  deepEqual([denied, events("flag")], [["lead/worker crm_export scope_not_granted"], []]);
  equal(outcomes.at(-1), "returned");
  ok(team.children[0].wasTold("crm.export"));
  match(s.answer, /is done/);
});

each("2. onDeny: throw stops the run", { kinds: ["call"], paths: true }, async (s) => {
  const team = s.agent("lead", [hand("worker"), CHECKPOINT], s.agent("worker", [EXPORT, QUERY]));
  await s.build(team, readers(), { options: { onDeny: "throw" } });
  await rejects(s.play(), AuthorityDenied);
  deepEqual(s.effects, []);
});

each("7. a copy stays guarded", { ...EVERY, needs: "copy" }, async (s) => {
  await s.build(pair(s, QUERY, EXPORT), readers(), { copy: true });
  await s.play();
  deepEqual(s.effects, [READ]);
});

each("3. a grandchild is within its parent", EVERY, async (s) => {
  const worker = s.agent("worker", [hand("intern")], s.agent("intern", [QUERY, EXPORT]));
  const middle = { scopes: ["crm.read", "log.write"], delegates: ["intern"] };
  await s.build(s.agent("lead", [hand("worker")], worker), {
    ...readers(),
    worker: middle,
    intern: { scopes: ["crm.*"] },
  });
  deepEqual((await s.play()).denied, ["lead/worker/intern crm_export scope_not_granted"]);
  deepEqual(s.effects, [READ]);
});

each("3. a hand-back does not deepen the chain", { kinds: ["transfer"] }, async (s) => {
  await s.build(
    s.agent("lead", [hand("worker"), EXPORT], s.agent("worker", [QUERY, hand("lead")])),
    readers(),
  );
  const { allowed, spawned } = await s.play();
  deepEqual([allowed, spawned], [["lead/worker crm_query", "lead crm_export"], ["lead/worker"]]);
});

each("3. a coordinator only hands down", { kinds: ["call"] }, async (s) => {
  const team = s.agent(
    "lead",
    [hand("worker"), call("crm_query", { limit: 1 })],
    s.agent("worker", [QUERY]),
  );
  await s.build(team, readers({ scopes: [], hands_down: ["crm.read"] }));
  const { denied, events } = await s.play();
  deepEqual([s.effects, denied], [[READ], ["lead crm_query scope_not_granted"]]);
  deepEqual(
    events("done").map((e) => e.agent),
    ["worker"],
  );
});

each("4. parallel calls share a budget", { paths: true }, async (s) => {
  const lead = { scopes: ["pay.refund"], budgets: { spend: 100 } };
  await s.build(s.agent("lead", [[refund(40), refund(41), refund(42), EXPORT]]), { lead });
  const { denied, outcomes } = await s.play();
  deepEqual([s.effects.length, denied.length, outcomes], [2, 2, ["returned", "returned"]]);
});

each("4. parallel children are siblings", { paths: true }, async (s) => {
  const children = ["reader", "sender"].map((name) => s.agent(name, [refund(60), QUERY, EXPORT]));
  await s.build(s.agent("lead", [[hand("reader"), hand("sender")]], ...children), {
    lead: {
      scopes: ["crm.*", "pay.refund"],
      delegates: ["reader", "sender"],
      budgets: { spend: 100 },
    },
    reader: { scopes: ["crm.read", "pay.refund"] },
    sender: { scopes: ["crm.export", "pay.refund"] },
  });
  const { allowed } = await s.play();
  deepEqual(s.effects.sort(), ["crm_export:x", READ, "refund:60"]);
  ok(allowed.includes("lead/reader crm_query") && allowed.includes("lead/sender crm_export"));
});

each("4. one agent twice at once has two nodes", {}, async (s) => {
  await s.build(
    s.agent("lead", [[hand("worker"), hand("worker")]], s.agent("worker", [QUERY])),
    readers(),
  );
  equal(new Set((await s.play()).events("allow").map((e) => e.node)).size, 2);
});

each("4. live runs never mix", { paths: true }, async (s) => {
  await s.build(pair(s, CHECKPOINT, QUERY), readers());
  const first = await s.gate.open("first");
  let second;
  s.atCheckpoint = async () => {
    s.atCheckpoint = () => {};
    await first.root.revokeAgent("worker");
    await new Promise((done) => outside(done));
  };
  let outside;
  const other = new Promise((go) => (outside = go)).then(async (done) => {
    second = await s.play("second").finally(done);
  });
  await Promise.all([first.enter(() => s.driver.converse(s.app, s.setup.stream, {})), other]);
  deepEqual(s.effects, ["checkpoint:half", "checkpoint:half", READ]);
  deepEqual([second.denied, (await ledger(first)).denied], [[], ["lead/worker crm_query revoked"]]);
});

each("5. a revoke holds in mid-run", {}, async (s) => {
  s.atCheckpoint = () => s.run.root.revoke();
  await s.build(
    s.agent("lead", [hand("worker"), EXPORT], s.agent("worker", [CHECKPOINT, QUERY])),
    readers(),
  );
  deepEqual((await s.play()).denied, ["lead/worker crm_query revoked", "lead crm_export revoked"]);
  deepEqual(s.effects, ["checkpoint:half"]);
});

each("5. a banned agent gets no work", EVERY, async (s) => {
  const team = s.agent("lead", [CHECKPOINT, hand("worker"), EXPORT], s.agent("worker", [QUERY]));
  s.atCheckpoint = () => s.run.root.revokeAgent("worker");
  await s.build(team, readers());
  deepEqual(
    (await s.play()).events("spawn_denied").map((e) => e.reason),
    ["agent_banned"],
  );
  deepEqual(s.effects, ["checkpoint:half", "crm_export:x"]);
  ok(team.wasTold("banned"));
});

each("6. an unknown tool and a failing context function deny", {}, async (s) => {
  const contextFns = { crm_query: () => Promise.reject(new Error("no such account")) };
  await s.build(s.agent("lead", [call("drop_table", { table: "t" }), QUERY, EXPORT]), readers(), {
    gate: { contextFns },
  });
  deepEqual((await s.play()).denied, [
    "lead drop_table no_authority",
    "lead crm_query no_authority",
  ]);
  deepEqual(s.effects, ["crm_export:x"]);
});

each("6. an undeclared sub-agent is refused", EVERY, async (s) => {
  await s.build(s.agent("lead", [hand("stranger")], s.agent("stranger", [QUERY])), readers());
  const { events } = await s.play();
  deepEqual([s.effects, events("deny").length + events("spawn_denied").length], [[], 1]);
});

each(
  "6. an unprotected sub-agent is stopped and flagged",
  { needs: "stop a stranger" },
  async (s, t) => {
    t.mock.method(console, "error", () => {});
    await s.build(pair(s, QUERY), readers(), { stranger: true });
    equal((await s.play()).events("flag")[0].kind, "silent_child");
    deepEqual(s.effects, []);
  },
);

test("gap in ai-sdk: an unprotected sub-agent runs, and is only flagged", async (t) => {
  const s = new Stage(t, drivers["ai-sdk"], {});
  await s.build(pair(s, EXPORT), readers(), { stranger: true });
  equal((await s.play()).events("flag")[0].kind, "silent_child");
  deepEqual(s.effects, ["crm_export:x"]);
});

each("6. the top agent is not taken for the root", {}, async (s) => {
  await s.build(s.agent("worker", [EXPORT]), readers());
  deepEqual(
    [(await s.play()).denied, s.effects],
    [["lead/worker crm_export scope_not_granted"], []],
  );
});

each("6. a call outside a run is denied", EVERY, async (s) => {
  const team = s.agent("lead", [EXPORT, hand("worker")], s.agent("worker", [QUERY]));
  await s.build(team, readers());
  await s.converse();
  deepEqual([s.effects, team.wasTold("gate.run")], [[], true]);
});

each("6. a failing store denies", {}, async (s) => {
  const team = s.agent("lead", [CHECKPOINT, EXPORT, hand("worker")], s.agent("worker", [QUERY]));
  await s.build(team, readers());
  await s.gate.run("cut-short", (run) => {
    s.atCheckpoint = () => writeFileSync(run.path, "");
    return s.converse();
  });
  deepEqual([s.effects, team.wasTold("try again later")], [["checkpoint:half"], true]);
});

each("6. what cannot be guarded is named", {}, async (s) => {
  const [team, names] = [s.agent("lead", [QUERY]), [s.driver.unguardable]];
  await rejects(s.build(team, readers(), { unguardable: true }), RegExp(`cannot guard "${names}`));
  await s.build(team, readers(), { unguardable: true, options: { unguarded: names } });
  deepEqual(
    (await s.play()).events("flag").map((e) => e.names),
    [names],
  );
});

each("8. the edited arguments are those checked", { needs: "edit" }, async (s) => {
  const edit = (args) => ("limit" in args ? { limit: { 1: 90_000, 2: 20 }[args.limit] } : args);
  await s.build(
    pair(s, call("crm_query", { limit: 1 }), call("crm_query", { limit: 2 })),
    readers(),
    { edit },
  );
  deepEqual((await s.play()).denied, ["lead/worker crm_query ceiling_exceeded"]);
  deepEqual(s.effects, ["crm_query:20"]);
});

each("8. a failing body is recorded, and the run goes on", {}, async (s) => {
  await s.build(s.agent("lead", [call("flaky", { label: "x" })]), { lead: { scopes: ["net.*"] } });
  deepEqual([(await s.play()).outcomes, s.answer], [["raised"], "lead is done"]);
});

each("8. a retry is counted", { needs: "retry" }, async (s) => {
  const lead = { scopes: ["net.call"], budgets: { calls: 2 } };
  await s.build(s.agent("lead", [call("flaky", { label: "x" })]), { lead }, { retry: true });
  deepEqual([(await s.play()).allowed.length, s.effects.length], [2, 2]);
});

each("9. onAsk answers in process", { paths: true }, async (s) => {
  const onAsk = async ({ args, chain }) => args.amount === 900 && chain.join() === "lead,worker";
  await s.build(pair(s, refund(900), refund(901)), REFUNDS, { gate: { onAsk } });
  await s.play();
  deepEqual(s.effects, ["refund:900"]);
});

for (const [needs, answer] of [
  ["pause", "approve"],
  ["pause", "reject"],
  ["pause below", "approve"],
]) {
  each(`9. a held call: ${needs}, ${answer}, resume`, { needs }, async (s) => {
    const team = needs === "pause" ? s.agent("lead", [refund(900)]) : pair(s, refund(900));
    await s.build(team, REFUNDS, { pause: true });
    await s.play("ticket");
    deepEqual([s.effects, team.all.at(-1).wasTold("It is held")], [[], false]);
    await s.run[answer]((await s.run.approvals())[0].id, { by: "ana" });
    const { allowed, spawned } = await s.play("ticket", () => s.driver.resume(s.app, s.session));
    deepEqual(s.effects, answer === "approve" ? ["refund:900"] : []);
    deepEqual(
      [allowed.length, spawned.length, s.answer],
      [s.effects.length, team.children.length, "lead is done"],
    );
  });
}

each("10. observe, learn, enforce", {}, async (s) => {
  await s.build(pair(s, QUERY), null, { gate: { mode: "observe" } });
  deepEqual((await s.play()).allowed, ["root/worker crm_query"]);
  const learned = join(s.folder, "subgrant.yaml");
  execFileSync("subgrant", ["learn", s.run.path, "-o", learned], { stdio: "pipe" });

  await s.build(pair(s, QUERY, EXPORT), learned, { gate: { mode: "observe" } });
  const shadowed = (await s.play()).events("allow").filter((e) => e.would_deny);
  deepEqual(
    shadowed.map((e) => e.tool),
    ["crm_export"],
  );
  await s.build(pair(s, QUERY, EXPORT), learned, { observed: true });
  await s.play();
  deepEqual(s.effects, [READ, READ, "crm_export:x", READ]);
});

each("9. the framework's own approval approves nothing", { needs: "pause" }, async (s) => {
  await s.build(s.agent("lead", [refund(900)]), REFUNDS, { pause: true });
  await s.play("ticket");
  await s.play("ticket", () => s.driver.resume(s.app, s.session));
  deepEqual([s.effects, (await s.run.approvals()).length], [[], 1]);
});

each("8. an omitted argument is checked as its default", {}, async (s) => {
  const team = s.agent("lead", [call("crm_query", {})]);
  team.tools[0].schema = z.object({ limit: z.number().default(90_000) });
  await s.build(team, readers({ ceilings: { rows: 5000 } }));
  deepEqual([(await s.play()).denied, s.effects], [["lead crm_query ceiling_exceeded"], []]);
});

test("openai-agents: a tool whose agent was not protected first is refused", () => {
  const tools = [new Agent({ name: "worker" }).asTool({})];
  const gate = new Gate(null, { mode: "observe", store: ":memory:" });
  throws(() => protect(new Agent({ name: "lead", tools }), gate), /cannot guard "worker"/);
});

test("gap in openai-agents: an unprotected agent that a tool runs is not seen", async (t) => {
  const s = new Stage(t, drivers["openai-agents"], {});
  const stranger = await s.driver.build(s.agent("stranger", [EXPORT]), {});
  s.atCheckpoint = () => s.driver.converse(stranger, false, {});
  await s.build(s.agent("lead", [CHECKPOINT]), readers());
  deepEqual((await s.play()).allowed, ["lead checkpoint"]);
  deepEqual(s.effects, ["checkpoint:half", "crm_export:x"]);
});
