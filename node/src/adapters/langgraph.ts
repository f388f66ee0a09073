/** LangGraph.js and LangChain.js: `protect(createAgent, gate)` and `protect(ToolNode, gate)`. */

import type { RunnableConfig } from "@langchain/core/runnables";
import { z } from "zod";
import { AuthorityError, record } from "../errors.js";
import type { Gate } from "../gate.js";
import type { Guard } from "../guard.js";
import { Kit, type ProtectOptions, unlessDown } from "../kit.js";
import {
  type Attempt,
  guardedCall,
  namespace,
  type ToolCall,
  transferId,
  withDefaultHandling,
} from "./tool-node.js";

type Tool = NonNullable<Attempt["tool"]>;
/** The node's id, and whether this agent began it. In the state, so that it is checkpointed. */
type State = { _subgrant?: [nodeId: string, began: boolean] | null };
type Request = { toolCall: ToolCall; tool?: Tool; state: State; runtime: RunnableConfig };
type Spec = { name?: string; tools?: object[]; version?: string; middleware?: Middleware[] };
type Middleware = { name: string; wrapToolCall?: unknown; [hook: string]: unknown };
type NodeClass = new (
  ...args: never[]
) => {
  tools: Tool[];
  runTool(call: ToolCall, config: RunnableConfig, state: unknown): Promise<unknown>;
};

const stateSchema = z.object({ _subgrant: z.any().optional() });

/** Gives `createAgent`, or the `ToolNode` class, as a factory whose products are guarded. */
export function protect<T extends object>(target: T, gate: Gate, options: ProtectOptions = {}): T {
  if (typeof target !== "function") {
    throw new TypeError(
      "protect takes createAgent or the ToolNode class, not what they have built",
    );
  }
  const isNode = typeof (target as NodeClass).prototype?.runTool === "function";
  const hook = isNode ? "ToolNode.runTool" : "wrapToolCall";
  const kit = new Kit(gate, { module: "subgrant/langgraph", hook }, options);
  if (isNode) return guardedNode(kit, target as NodeClass) as T;
  return ((spec: Spec) => {
    if ("llm" in spec)
      throw new TypeError("createReactAgent takes a protected ToolNode as `tools`");
    const hosted = (spec.tools ?? []).filter((tool) => !("invoke" in tool)) as Record<
      string,
      string
    >[];
    kit.cannotGuard(hosted.map((t) => [t.name ?? t.type ?? "", "the model's provider runs it"]));
    if (spec.name) gate.agentNames.add(spec.name);
    return (target as (spec: Spec) => unknown)({ ...spec, middleware: middleware(kit, spec) });
  }) as T;
}

function guardedNode(kit: Kit, ToolNode: NodeClass): NodeClass {
  return class extends ToolNode {
    override runTool(call: ToolCall, config: RunnableConfig, state: unknown): Promise<unknown> {
      const { frame } = kit.gate;
      if (frame) frame.reported = true;
      // A resume runs the whole node again, so a pause would repeat its other calls.
      const messages = Array.isArray(state) ? state : (state as { messages?: [] })?.messages;
      const canPause = messages?.findLast((each) => each.tool_calls)?.tool_calls.length === 1;
      const tool = this.tools.find((each) => each.name === call.name);
      const attempt = { guard: frame?.guard, call, tool, config, canPause };
      return guardedCall(kit, attempt, (watch) => super.runTool(call, watch(config), state));
    }
  };
}

function middleware(kit: Kit, { name, version, middleware = [] }: Spec): Middleware[] {
  const others = middleware.filter((each) => !each.name.startsWith("subgrant"));

  /** The live node that a transfer gave this agent, in this process or an earlier one. */
  async function receiver(runtime: RunnableConfig): Promise<Guard | undefined> {
    if (!name || !namespace(runtime).includes("|")) return undefined;
    const place = transferId(runtime);
    const known = kit.gate.currentRun?.table.get(`${place} ${name}`) as Guard | undefined;
    const guard = known ?? (await kit.reclaim(name, place));
    return guard && !(await unlessDown(guard.isComplete())) ? guard : undefined;
  }

  async function start(runtime: RunnableConfig, callId: string): Promise<Guard | undefined> {
    return keep(await kit.start(name, callId, namespace(runtime).includes("|")));
  }

  function keep(guard: Guard | undefined): Guard | undefined {
    if (guard) kit.gate.currentRun?.table.set(`node ${guard.nodeId}`, guard);
    return guard;
  }

  async function caller(state: State, runtime: RunnableConfig): Promise<Guard | undefined> {
    const { frame } = kit.gate;
    const nodeId = state._subgrant?.[0] ?? "";
    if (!frame?.guard) return undefined;
    frame.reported = true;
    try {
      // If the store is down, the last known guard is left to deny the call for that reason.
      const found = await unlessDown(frame.guard.at(nodeId));
      return found ?? (frame.run?.table.get(`node ${nodeId}`) as Guard | undefined);
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
    }
    // The thread was paused in another run, so the agent starts afresh in this one, once.
    const key = `restarted ${frame.guard.nodeId} ${nodeId || transferId(runtime)} ${name}`;
    if (!frame.run?.table.has(key)) frame.run?.table.set(key, start(runtime, nodeId || "top"));
    return (frame.run?.table.get(key) as Promise<Guard>)?.catch((error) => {
      if (error instanceof AuthorityError) return undefined;
      throw error;
    });
  }

  // First, so that every hook of the agent's comes after it has its node.
  const lifecycle = {
    name: "subgrant",
    stateSchema,
    async beforeAgent(_: State, runtime: RunnableConfig): Promise<State> {
      const received = keep(await receiver(runtime));
      const guard = received ?? (await start(runtime, namespace(runtime)));
      return { _subgrant: guard ? [guard.nodeId, !received && guard !== kit.gate.current] : null };
    },
    // A retry between the two hooks turns a thrown refusal into a result.
    async wrapToolCall(request: Request, handler: (request: Request) => Promise<unknown>) {
      const result = await handler(request);
      kit.stopIfHalted(false);
      return result;
    },
    async afterAgent(state: State, runtime: RunnableConfig): Promise<void> {
      const guard = state._subgrant?.[1] && (await caller(state, runtime));
      if (guard) await record(guard.complete());
    },
  };

  // Last, so that it sees each edit and each retry by other middleware.
  const checks = {
    name: "subgrant_checks",
    stateSchema,
    async wrapToolCall(request: Request, handler: (request: Request) => Promise<unknown>) {
      const { toolCall: call, tool, state, runtime: config } = request;
      const attempt = {
        guard: await caller(state, config),
        call,
        tool,
        config,
        canPause: version !== "v1",
      };
      const checked = guardedCall(kit, attempt, (watch) => {
        const invoke = (input: unknown, config: RunnableConfig) =>
          tool?.invoke(input, watch(config));
        return handler(tool ? { ...request, tool: { name: tool.name, invoke } } : request);
      });
      return others.some((each) => each.wrapToolCall)
        ? checked
        : withDefaultHandling(attempt, checked);
    },
  };
  return [lifecycle, ...others, checks];
}
