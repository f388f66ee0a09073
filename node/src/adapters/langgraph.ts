/** LangGraph.js and LangChain.js: `protect(createAgent, gate)` and `protect(ToolNode, gate)`. */

import type { RunnableConfig } from "@langchain/core/runnables";
import { z } from "zod";
import { AuthorityError, record } from "../errors.js";
import type { Gate } from "../gate.js";
import type { Guard } from "../guard.js";
import { Kit, type ProtectOptions, protectOnce, unlessDown } from "../kit.js";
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
type Middleware = { name: string; tools?: object[]; [hook: string]: unknown };
type Hook = (given: unknown, next: unknown) => unknown;
type NodeClass = new (
  ...args: never[]
) => {
  tools: Tool[];
  runTool(call: ToolCall, config: RunnableConfig, state: unknown): Promise<unknown>;
};

const stateSchema = z.object({ _subgrant: z.any().optional() });
const [FIRST, LAST] = ["subgrant", "subgrant_checks"];
const STEPS = ["beforeAgent", "beforeModel", "afterModel", "afterAgent"];
const WRAPS = ["wrapModelCall", "wrapToolCall"];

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
  const guarded = isNode ? guardedNode : guardedFactory;
  return protectOnce(target, () => guarded(kit, target as never) as T);
}

function guardedFactory(kit: Kit, create: (spec: Spec) => unknown): (spec: Spec) => unknown {
  const kept = (agent: unknown) => {
    const { options } = (agent ?? {}) as { options?: Spec };
    if (options?.middleware?.some(({ name }) => name === LAST)) return agent;
    throw new TypeError("the factory must pass its `middleware` to createAgent, and return that");
  };
  return (spec) => {
    if ("llm" in spec)
      throw new TypeError("createReactAgent takes a protected ToolNode as `tools`");
    refuseHosted(
      kit,
      [spec, ...(spec.middleware ?? [])].flatMap((each) => each.tools ?? []),
    );
    if (spec.name) kit.gate.agentNames.add(spec.name);
    const agent = create({ ...spec, middleware: middleware(kit, spec) });
    return agent instanceof Promise ? agent.then(kept) : kept(agent);
  };
}

function refuseHosted(kit: Kit, tools: object[] = []): void {
  const hosted = tools.filter((tool) => !("invoke" in tool)) as Record<string, string>[];
  kit.cannotGuard(hosted.map((t) => [t.name ?? t.type ?? "", "the model's provider runs it"]));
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
  const others = middleware.filter((each) => each.name !== FIRST && each.name !== LAST);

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

  /** A copy whose hooks act as the agent. Each is shown only its own state, so ours is read. */
  function acting(other: Middleware): Middleware {
    const copy = Object.assign(Object.create(Object.getPrototypeOf(other)), other);
    for (const key of [...STEPS, ...WRAPS].filter((key) => other[key])) {
      const own = other[key] as Hook | { hook: Hook };
      const hook: Hook = async (given, next) => {
        const runtime = (WRAPS.includes(key) ? (given as Request).runtime : next) as RunnableConfig;
        const state = { _subgrant: runtime.configurable?.__pregel_read("_subgrant") };
        const body = () => ("hook" in own ? own.hook(given, next) : own.call(other, given, next));
        return kit.actingAs(await caller(state, runtime), body);
      };
      copy[key] = "hook" in own ? { ...own, hook } : hook;
    }
    return copy;
  }

  // First, so that every hook of the agent's comes after it has its node.
  const lifecycle = {
    name: FIRST,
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
    name: LAST,
    stateSchema,
    // Only where it is needed, since having this hook changes an agent's state.
    ...(others.some((each) => each.wrapModelCall) && {
      wrapModelCall(request: Spec, handler: (request: Spec) => unknown) {
        refuseHosted(kit, request.tools);
        return handler(request);
      },
    }),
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
  return [lifecycle, ...others.map(acting), checks];
}
