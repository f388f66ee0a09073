/** The OpenAI Agents SDK: wraps each tool's and handoff's invoker as the runner asks for them. */

import type { Agent, FunctionTool, Handoff, RunContext, Tool } from "@openai/agents-core";
import { sender } from "../calls.js";
import { AuthorityError, record } from "../errors.js";
import type { Gate } from "../gate.js";
import { defaultsOf, isRefusal, Kit, type ProtectOptions } from "../kit.js";
import type { Frame } from "../run.js";
import { conversation, guardedHandoff, identify } from "./openai-handoffs.js";

/** On a tool that `asTool` made, the agent that it runs. The SDK keeps that to itself. */
const SOURCE = Symbol("subgrant source");
type Invoke = FunctionTool["invoke"];
type AgentTool = FunctionTool & { [SOURCE]?: Agent };

/** What the SDK returns in place of a body's error, unless the tool has an `errorFunction`. */
const FAILED = "An error occurred while running the tool.";
/** These only lead the model to function tools, which are guarded. */
const INERT = ["tool_search", "programmatic_tool_calling"];

const kits = new WeakMap<Agent, Kit>();
const wrappers = new WeakSet<Invoke>();
/** For each call that is starting, the agent that made it. */
const callers = new WeakMap<object, Agent>();
/** The hand-offs whose agent has given its final output, and so has not paused. */
const ended = new WeakSet<Frame>();

/** Guards `agent` and every agent that it can reach, in place, and returns it. */
export function protect<A extends { name: string; asTool: unknown }>(
  agent: A,
  gate: Gate,
  options: ProtectOptions = {},
): A {
  if (typeof (agent as unknown as Agent)?.getAllTools !== "function")
    throw new TypeError("protect takes an Agent");
  const adapter = { module: "subgrant/openai-agents", hook: "FunctionTool.invoke" };
  guard(new Kit(gate, adapter, options), agent as unknown as Agent);
  return agent;
}

function guard(kit: Kit, agent: Agent): void {
  if (kits.get(agent) === kit) return;
  refuseUnguardable(kit, agent.tools);
  if (!kits.has(agent)) install(agent);
  kits.set(agent, kit);
  const receivers = agent.handoffs.map((each) => ("agent" in each ? each.agent : each) as Agent);
  for (const each of [...receivers, ...agent.tools.map((tool) => (tool as AgentTool)[SOURCE])]) {
    if (each) guard(kit, each);
  }
}

function whyUnguardable(tool: Tool): string | undefined {
  if (tool.type !== "function") {
    const kind = (tool as { providerData?: { type?: string } }).providerData?.type ?? "";
    return INERT.includes(kind) ? undefined : "it is not a function tool";
  }
  const isAgent = "on" in tool && !(SOURCE in tool);
  return isAgent ? "its agent is hidden: write protect(agent, gate).asTool(...)" : undefined;
}

function refuseUnguardable(kit: Kit, tools: Tool[]): void {
  const found = tools.map((tool) => [tool.name, whyUnguardable(tool)]);
  kit.cannotGuard(found.filter((each): each is [string, string] => each[1] !== undefined));
}

/** Overrides, on this one agent, the methods by which the runner gets its tools and handoffs. */
function install(agent: Agent): void {
  const { getAllTools, getEnabledHandoffs, asTool, clone } = agent;
  const kit = () => kits.get(agent) as Kit;
  const [plain, asking] = [new WeakMap<Tool, Tool>(), new WeakMap<Tool, Tool>()];
  const guarded = (tool: Tool): Tool => {
    if (tool.type !== "function" || whyUnguardable(tool)) return tool;
    // The SDK finds an agent's tool by identity when it resumes, so that one cannot be a copy.
    if ((tool as AgentTool)[SOURCE]) return wrap(tool);
    // Given any `needsApproval` but its own, the SDK pauses on malformed arguments. A state may be
    // loaded outside its run, where it is not known which tools ask.
    const asks = !kit().gate.currentRun || kit().mayHold(nameOf(tool));
    const copies = asks ? asking : plain;
    if (!copies.has(tool)) copies.set(tool, wrap({ ...tool }, agent, asks));
    return copies.get(tool) as Tool;
  };
  const methods: Partial<Agent> = {
    async getAllTools(...args) {
      const tools = await getAllTools.apply(agent, args);
      refuseUnguardable(kit(), tools);
      return tools.map(guarded);
    },
    async getEnabledHandoffs(context) {
      kit().stopIfHalted(true);
      if (kit().throws && kit().gate.current) await identify(kit(), context, agent.name);
      const handoffs: Handoff[] = await getEnabledHandoffs.call(agent, context);
      const reached = (receiver: Agent) => guard(kit(), receiver);
      return Promise.all(
        handoffs.map((each) => guardedHandoff(kit(), agent, each, context, reached)),
      );
    },
    asTool: (options: unknown) =>
      Object.assign(asTool.call(agent, options as never), { [SOURCE]: agent }) as never,
    clone(config) {
      const copy = clone.call(agent, config);
      guard(kit(), copy);
      return copy;
    },
  };
  for (const [name, value] of Object.entries(methods)) {
    Object.defineProperty(agent, name, { value, writable: true, configurable: true });
  }
  // With no run to halt, the agent must not act at all. Loading a state needs no run.
  const refuseUnknown = () => void (kit().throws && sender(kit().gate.current, agent.name));
  agent.on("agent_start", refuseUnknown);
  agent.on("agent_tool_start", (_, tool, { toolCall }) => {
    refuseUnknown();
    callers.set(toolCall, agent);
    refuseUnguardable(kit(), [tool]);
    // A tool that a search loaded never came through `getAllTools`.
    if (tool.type === "function" && !whyUnguardable(tool)) wrap(tool);
  });
  agent.on("agent_end", () => {
    const { frame } = kit().gate;
    if (frame) ended.add(frame);
  });
}

/** Puts the check in the tool's invoker, which runs after every guardrail and hook. */
function wrap(tool: AgentTool, owner?: Agent, asks = false): FunctionTool {
  const { invoke, needsApproval } = tool;
  if (wrappers.has(invoke)) return tool;
  const defaults = defaultsOf(tool.parameters ?? {});
  const name = nameOf(tool);

  tool.invoke = async (context, sent, details) => {
    const input = withoutNulls(tool, sent);
    const agent = owner ?? callers.get(details?.toolCall ?? {});
    const kit = agent && kits.get(agent);
    if (!kit) return `The call of "${name}" was denied: the agent that made it is not protected.`;
    const [callId = "", body] = [details?.toolCall?.callId, () => invoke(context, input, details)];
    try {
      const caller = await identify(kit, context, agent.name);
      const source = tool[SOURCE];
      if (source) {
        guard(kit, source);
        const child = await kit.spawn(caller, source.name, { task: input, callId });
        const frame = { run: kit.gate.currentRun, guard: child };
        const output = await kit.gate.within(frame, body);
        // It returns in the same way when it pauses, and must then stay live.
        if (ended.has(frame) || hasFailed(output)) await record(child.complete());
        return output;
      }
      const { denied } = conversation(kit, context);
      const options = { callId, defaults, signal: details?.signal };
      const permit = denied.get(callId) ?? (await kit.admit(caller, name, parsed(input), options));
      denied.delete(callId);
      return await kit.running(permit, caller, async () => {
        const output = await body();
        if (hasFailed(output)) await permit.fail("Error");
        return output;
      });
    } catch (error) {
      if (isRefusal(error)) return kit.refused(error).message;
      throw error;
    }
  };
  wrappers.add(tool.invoke);

  // A user's own that reads the arguments needs the defaults, which the SDK no longer fills in.
  if (!owner || !(asks || needsApproval.length > 0)) return tool;
  tool.needsApproval = async (context: RunContext, sent: unknown, callId = "") => {
    const args = parsed(withoutNulls(tool, JSON.stringify(sent)));
    const kit = kits.get(owner) as Kit;
    if (await needsApproval(context, { ...defaults, ...(args as object) } as never, callId))
      return true;
    if (!kit.mayHold(name)) return false;
    try {
      const admitting = kit.admit(await identify(kit, context, owner.name), name, args, {
        callId,
        defaults,
      });
      return await kit.holds(admitting, conversation(kit, context).denied, callId);
    } catch (error) {
      // The call itself is refused for the same reason.
      if (error instanceof AuthorityError) return false;
      throw error;
    }
  };
  return tool;
}

function nameOf(tool: FunctionTool): string {
  const symbols = Object.getOwnPropertySymbols(tool);
  const space = symbols.find(({ description }) => description === "functionToolNamespace");
  return space ? `${Reflect.get(tool, space)}.${tool.name}` : tool.name;
}

/** The SDK can turn a null that a member's type excludes into its default, which rules must see. */
function withoutNulls(tool: FunctionTool, input: string): string {
  const members: Record<string, { type?: unknown; default?: unknown }> =
    tool.parameters?.properties ?? {};
  const args = parsed(input) as Record<string, unknown> | null;
  const nulls = Object.entries(members).filter(
    ([key, each]) => args?.[key] === null && typeof each.type === "string" && each.default != null,
  );
  for (const [key] of nulls) delete args?.[key];
  return nulls.length > 0 ? JSON.stringify(args) : input;
}

function hasFailed(output: unknown): boolean {
  return typeof output === "string" && output.startsWith(FAILED);
}

/** Text that is not JSON is given as it is, for the engine to deny. */
function parsed(input: string): unknown {
  try {
    return JSON.parse(input || "{}");
  } catch {
    return input;
  }
}
