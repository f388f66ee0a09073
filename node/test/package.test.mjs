// The tarball, installed outside the checkout.
import { doesNotMatch, match } from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, symlinkSync, unlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { scratch } from "./stage.mjs";

const HERE = fileURLToPath(new URL("..", import.meta.url));
const TYPED = `
import { Gate, type Decision } from "subgrant";
import { verify } from "subgrant/evidence";
import { mint } from "subgrant/wire";
import { protect } from "subgrant/openai-agents";
import { protect as ai } from "subgrant/ai-sdk";
import { protect as graph } from "subgrant/langgraph";
import { protect as mastra } from "subgrant/mastra";
const gate = new Gate();
export const used = [verify, mint, protect, ai, graph, mastra];
export const decided: Promise<Decision> = gate.run((run) => run.root.check("a.b"));
// @ts-expect-error
gate.tool("t", (args: { n: number }) => args.n)({ n: "1" });
`;

test("the tarball", async (t) => {
  const cwd = scratch(t);
  const env = { ...process.env, SUBGRANT_STORE: join(cwd, ".subgrant") };
  const run = (command, ...args) => execFileSync(command, args, { cwd, env, encoding: "utf8" });
  const node = (...args) => run(process.execPath, ...args);
  writeFileSync(join(cwd, "package.json"), "{}");
  run(
    "npm",
    "install",
    "--offline",
    "--no-audit",
    `./${run("npm", "pack", "--silent", HERE).trim()}`,
  );
  cpSync(join(HERE, "examples"), cwd, { recursive: true });
  const installed = (name) => join(cwd, "node_modules", name);
  const install = (name) => symlinkSync(join(HERE, "node_modules", name), installed(name));

  const frameworks = {
    "ai-sdk": "ai",
    langgraph: "@langchain",
    mastra: "@mastra",
    "openai-agents": "@openai",
  };
  for (const [adapter, name] of Object.entries(frameworks)) {
    await t.test(`loads ${adapter} with no other framework`, () => {
      install(name);
      const loading = `import("subgrant/${adapter}").then((it) => console.log(it.protect.name))`;
      match(node("-e", loading), /^protect/);
      unlinkSync(installed(name));
    });
  }
  for (const name of [...Object.values(frameworks), "@types", "langchain", "zod"]) install(name);

  for (const example of ["plain.cjs", ...Object.keys(frameworks).map((name) => `${name}.mjs`)]) {
    await t.test(`runs ${example}`, () => {
      const printed = node(example);
      match(printed, /crm_query ran/);
      doesNotMatch(printed, /crm_export ran/);
      match(run("subgrant", "view", printed.match(/subgrant view (.*)/)[1]), /scope_not_granted/);
    });
  }
  await t.test("gives each adapter to CommonJS", () => {
    const each =
      '["ai-sdk", "langgraph", "mastra", "openai-agents"].map((n) => require("subgrant/" + n).protect.name).join()';
    match(node("-p", each), /^protect,protect,protect,protect/);
  });
  await t.test("has types for both kinds of module", () => {
    for (const file of ["a.mts", "b.cts"]) writeFileSync(join(cwd, file), TYPED);
    const flags = "--strict --noEmit --module nodenext --types node a.mts b.cts".split(" ");
    node(join(HERE, "node_modules/typescript/bin/tsc"), ...flags);
  });
  for (const page of [
    "node/README",
    "docs/typescript",
    "docs/frameworks/ai_sdk",
    "docs/frameworks/langgraph_js",
    "docs/frameworks/mastra",
    "docs/frameworks/openai_agents_js",
  ]) {
    await t.test(`runs the snippets of ${page}.md`, () => {
      const text = readFileSync(join(HERE, `../${page}.md`), "utf8");
      const blocks = [...text.matchAll(/^```js\n(.*?)^```/gms)].map(([, code]) => code);
      const scripted = {
        ai_sdk: "ai",
        langgraph_js: "langchain",
        mastra: "ai",
        openai_agents_js: "openai",
      }[page.split("/")[2]];
      const given = `import * as s from "./scripted.mjs"; import { gate } from "./crm.mjs";
        const [model, tools] = [await s.${scripted}Model(s.script("a", [])), []];`;
      writeFileSync(join(cwd, "page.mjs"), (scripted ? given : "") + blocks.join(""));
      node("page.mjs");
    });
  }
});
