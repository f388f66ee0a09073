/**
 * LangGraph.js and LangChain.js. Every agent is a graph, and every graph runs through one method of
 * `Pregel`, which is wrapped once. `protect` says which gate and options a graph has.
 */

import { StructuredTool } from "@langchain/core/tools";
import { StateGraph } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { Pregel } from "@langchain/langgraph/pregel";
import { RemoteGraph } from "@langchain/langgraph/remote";
import { need, needSameCopy, protectOnce, wrapOnce } from "../extend.js";
import type { Gate } from "../gate.js";
import { type Adapter, adopt, Kit, type ProtectOptions, type Unguardable } from "../kit.js";
import { checkAgentsNode, checkedInvoke, checkedRunTool, type RunTool } from "./langgraph-calls.js";
import {
  declareAgent,
  type Graph,
  GraphRun,
  graphRuns,
  kits,
  type Loop,
  toolNodesOf,
} from "./langgraph-graphs.js";

const ADAPTER: Adapter = {
  module: "subgrant/langgraph",
  hook: "ToolNode.runTool",
  toolsNameAgents: true,
};

type Middleware = { name: string; tools?: object[]; wrapModelCall?: unknown };
type Spec = { llm?: unknown; tools?: object[] | { tools: object[] }; middleware?: Middleware[] };
type Factory = (spec: Spec) => unknown;
type NodeClass = new (...args: never[]) => { runTool: RunTool };
/** What `createAgent` gives. */
type Agent = { graph: Graph; options: Spec; withConfig(config: unknown): Agent };

/** The name of the one middleware that is ever added. */
const HOSTED = "subgrant";
/** The methods through which a graph on another server is started. */
const REMOTE_ENTRIES = ["_streamIterator", "streamEvents"];

/**
 * Guards an agent or a graph, in place. Given a factory such as `createAgent`, or the `ToolNode`
 * class, it gives one whose products are guarded.
 */
export function protect<T extends object>(target: T, gate: Gate, options: ProtectOptions = {}): T {
  const kit = new Kit(gate, ADAPTER, options);
  probe();
  let product = target;
  if (typeof target !== "function") {
    mark(kit, target);
  } else {
    const guarded =
      "runTool" in Object((target as NodeClass).prototype) ? guardedNode : guardedFactory;
    product = protectOnce(target, () => guarded(kit, target as never) as T);
  }
  hookFramework();
  kit.guardUnlisted();
  return product;
}

function probe(): void {
  need(Pregel.prototype, "Pregel", "_runLoop");
  need(ToolNode.prototype, "ToolNode", "runTool");
  need(StructuredTool.prototype, "StructuredTool", "invoke");
  need(RemoteGraph.prototype, "RemoteGraph", ...REMOTE_ENTRIES);
}

function hookFramework(): void {
  type RunLoop = (this: Graph, params: { loop: Loop }) => Promise<void>;
  wrapOnce<RunLoop>(Pregel.prototype, "_runLoop", (runLoop) => {
    return function (params) {
      const kit = ownKit(this) ?? inheritedKit();
      const body = () => runLoop.call(this, params);
      if (!kit) return graphRuns.run(undefined, body);
      for (const node of toolNodesOf(this)) checkAgentsNode(node);
      return new GraphRun(kit, this, params.loop).run(body);
    };
  });
  wrapOnce<RunTool>(ToolNode.prototype, "runTool", (runTool) =>
    checkedRunTool(runTool, (node) => kits.get(node) ?? graphKit() ?? adopt(ADAPTER)),
  );
  wrapOnce(StructuredTool.prototype, "invoke", checkedInvoke);
  for (const method of REMOTE_ENTRIES) {
    wrapOnce(RemoteGraph.prototype, method, (original) => {
      return function (this: RemoteGraph, ...args: unknown[]) {
        const kit = inheritedKit();
        const name = this.name ?? this.graphId;
        kit?.cannotGuard([[name, "it runs on another server"]]);
        // These methods are not async, and so cannot wait for the record.
        void kit?.flagFound([name]);
        return original.apply(this, args);
      };
    });
  }
}

function ownKit(graph: Graph): Kit | undefined {
  return (
    kits.get(graph.nodes) ??
    toolNodesOf(graph)
      .map((node) => kits.get(node))
      .find(Boolean)
  );
}

function graphKit(): Kit | undefined {
  return graphRuns.getStore()?.graph.kit;
}

/** Outside a run, a protected graph's parts are still its own, and so are denied every call. */
function inheritedKit(): Kit | undefined {
  const outer = graphKit();
  return outer && !outer.gate.currentRun ? outer : (outer?.adopter() ?? adopt(ADAPTER));
}

/** Ties an agent, a graph, a graph's builder or a tool node to the kit. */
function mark<T extends object>(kit: Kit, built: T): T {
  if (built instanceof StateGraph) {
    const { compile } = built;
    built.compile = (...args: []) => mark(kit, compile.apply(built, args)) as never;
  } else if (built instanceof ToolNode) {
    kits.set(built, kit);
  } else if ("graph" in built && "options" in built) {
    markAgent(kit, built as unknown as Agent);
  } else if ("lg_is_pregel" in built) {
    needSameCopy(built instanceof Pregel, "@langchain/langgraph");
    const graph = built as unknown as Graph;
    // A graph's copies, such as those of `withConfig`, share this object.
    kits.set(graph.nodes, kit);
    declareAgent(kit.gate, graph);
  } else {
    throw new TypeError("protect takes an agent, a graph, a factory of them, or ToolNode");
  }
  return built;
}

function markAgent(kit: Kit, agent: Agent): void {
  kit.cannotGuard(hostedIn(agent.options));
  mark(kit, agent.graph);
  const node = agent.graph.nodes.tools?.bound;
  if (node) need(node, "createAgent's ToolNode", "runTool", "wrapToolCall");
  // This one builds its graph afresh.
  const { withConfig } = Object.getPrototypeOf(agent) as Agent;
  agent.withConfig = (config) => mark(kit, withConfig.call(agent, config));
}

function guardedFactory(kit: Kit, create: Factory): Factory {
  return (spec) => {
    kit.cannotGuard(hostedIn(spec));
    const built = create(withHostedCheck(kit, spec));
    return built instanceof Promise ? built.then((it) => mark(kit, it)) : mark(kit, Object(built));
  };
}

/** Adds a last look at the model's tools, where other middleware can change them. */
function withHostedCheck(kit: Kit, spec: Spec): Spec {
  const others = spec?.middleware?.filter(({ name }) => name !== HOSTED) ?? [];
  if (!others.some((each) => each.wrapModelCall)) return spec;
  const wrapModelCall = (request: Spec, handler: (request: Spec) => unknown) => {
    kit.cannotGuard(hostedIn({ tools: request.tools ?? [] }));
    return handler(request);
  };
  return { ...spec, middleware: [...others, { name: HOSTED, wrapModelCall }] };
}

function hostedIn({ tools = [], middleware = [] }: Spec = {}): Unguardable {
  const all = [Array.isArray(tools) ? tools : tools.tools, ...middleware.map((it) => it.tools)];
  const hosted = all.flatMap((each) => each ?? []).filter((tool) => !("invoke" in tool));
  return (hosted as Record<string, string>[]).map((tool) => [
    tool.name ?? tool.type ?? "",
    "the model's provider runs it",
  ]);
}

function guardedNode(kit: Kit, Base: NodeClass): NodeClass {
  needSameCopy(Object.create(Base.prototype) instanceof ToolNode, "@langchain/langgraph");
  return class extends Base {
    constructor(...args: never[]) {
      super(...args);
      kits.set(this, kit);
    }
  };
}
