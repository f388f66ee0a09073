/** The check around each call that a LangGraph `ToolNode` makes, in an agent or on its own. */

import { AsyncLocalStorage } from "node:async_hooks";
import { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import { ToolMessage } from "@langchain/core/messages";
import { mergeConfigs, type RunnableConfig } from "@langchain/core/runnables";
import { toJsonSchema } from "@langchain/core/utils/json_schema";
import { Command, interrupt, isCommand, isGraphBubbleUp } from "@langchain/langgraph";
import { AuthorityError } from "../errors.js";
import type { Guard } from "../guard.js";
import { defaultsOf, isRefusal, type Kit } from "../kit.js";

export type ToolCall = { name: string; args: unknown; id?: string };

export interface Attempt {
  guard: Guard | undefined;
  call: ToolCall;
  tool:
    | { name: string; schema?: unknown; invoke(input: unknown, config: RunnableConfig): unknown }
    | undefined;
  config: RunnableConfig;
  canPause: boolean;
}

type Watch = (config: RunnableConfig) => RunnableConfig;

/** Checks one call, and runs it by `body`, which must pass the tool's config through `watch`. */
export async function guardedCall(
  kit: Kit,
  attempt: Attempt,
  body: (watch: Watch) => Promise<unknown>,
): Promise<unknown> {
  const { guard, call, tool, config } = attempt;
  // Middleware can change the call's name or its tool alone, and it is the tool that runs.
  const { name } = tool ?? call;
  const watched = (as: Guard | undefined) =>
    bodies.run({ kit, guard: as, place: namespace(config) }, body, watch);
  kit.stopIfHalted(false);
  try {
    if (kit.namesAgent(name)) {
      const child = await kit.spawn(guard, name, { callId: call.id });
      const result = await kit.delegate(child, () => watched(child));
      kit.stopIfHalted(false);
      return result;
    }
    const options = { callId: call.id, defaults: defaults(tool?.schema), signal: config.signal };
    const permit = await kit.admit(guard, name, call.args, options);
    if (attempt.canPause && config.configurable?.__pregel_checkpointer) {
      // A resume value carries no authority: only an answer in the ledger ends the wait.
      const approval = await permit.approval();
      while (approval?.status === "pending") interrupt({ subgrantApproval: approval });
    }
    const result = await kit.running(permit, guard, async () => {
      const result = await watched(guard);
      if (ToolMessage.isInstance(result) && result.status === "error")
        await permit.fail("ToolError");
      return result;
    });
    kit.stopIfHalted(false);
    await transfer(kit, attempt, result);
    return result;
  } catch (error) {
    if (!isRefusal(error)) throw error;
    if (kit.throws || error === kit.gate.currentRun?.halt) throw kit.refused(error);
    return failure(call, error.message);
  }
}

/** Any `wrapToolCall` makes LangChain rethrow a tool's error. This keeps what it does without one. */
export function withDefaultHandling(
  { call, config }: Attempt,
  calling: Promise<unknown>,
): Promise<unknown> {
  return calling.catch((error) => {
    const isHandled =
      isGraphBubbleUp(error ?? undefined) || error?.["~brand"] === "ToolInvocationError";
    if (isHandled || isRefusal(error) || config.signal?.aborted) throw error;
    return failure(call, `${error}\n Please fix your mistakes.`);
  });
}

function failure({ name, id }: ToolCall, content: string): ToolMessage {
  return new ToolMessage({ content, name, tool_call_id: id ?? "", status: "error" });
}

/** A tool that sends the outer graph to another agent's node hands control to that agent. */
async function transfer(kit: Kit, { guard, config }: Attempt, result: unknown): Promise<void> {
  if (!isCommand(result) || result.graph !== Command.PARENT) return;
  const run = kit.gate.currentRun;
  for (const target of [result.goto ?? []].flat()) {
    const name = typeof target === "string" ? target : target.node;
    if (!kit.gate.agentNames.has(name) && !run?.names?.agents.includes(name)) continue;
    const place = transferId(config);
    const receiver = await kit.transfer(guard, name, place);
    run?.table.set(`${place} ${name}`, receiver);
  }
}

function defaults(schema: unknown): object | undefined {
  try {
    return schema ? defaultsOf(toJsonSchema(schema as never)) : undefined;
  } catch {
    // A schema with no JSON form shows no defaults, so a rule finds those arguments missing.
    return undefined;
  }
}

/** The path of graph steps to this one, joined by "|". */
export function namespace(config: RunnableConfig): string {
  return config.configurable?.checkpoint_ns ?? "";
}

/** Names the thread and the graph that has the current agent as a node. */
export function transferId(config: RunnableConfig): string {
  const graph = namespace(config).split("|").slice(0, -2);
  return [`transfer:${config.configurable?.thread_id ?? ""}`, ...graph].join("|");
}

/** The guarded call that this code runs in. */
const bodies = new AsyncLocalStorage<{ kit: Kit; guard: Guard | undefined; place: string }>();

/** Stops the tools of a graph that a guarded tool runs, if that graph was never protected. */
class Watcher extends BaseCallbackHandler {
  name = "subgrant";
  override raiseError = true;
  override awaitHandlers = true;

  override async handleToolStart(...event: unknown[]): Promise<void> {
    const [metadata = {}, , callId] = event.slice(5) as [Record<string, string>?, string?, string?];
    const [body, place] = [bodies.getStore(), metadata.langgraph_checkpoint_ns];
    if (!body?.guard || callId === undefined || place === undefined || place === body.place) return;
    const { kit, guard } = body;
    const agent = metadata.lc_agent_name ?? "unnamed";
    if (kit.unguarded.includes(agent) || kit.unguarded.includes(guard.agentId)) return;
    await kit.flagSilent(guard, agent);
    if (kit.gate.mode === "observe") return;
    const advice = "build it with protect(createAgent, gate) or protect(ToolNode, gate)";
    const message = `The agent ${JSON.stringify(agent)} was stopped, since it is not guarded: ${advice}.`;
    throw new AuthorityError(message, "no_authority");
  }
}

const watcher = new Watcher();

function watch(config: RunnableConfig): RunnableConfig {
  const { callbacks = [] } = config;
  const handlers = Array.isArray(callbacks) ? callbacks : callbacks.handlers;
  if (handlers.includes(watcher)) return config;
  return { ...config, ...mergeConfigs({ callbacks }, { callbacks: [watcher] }) };
}
