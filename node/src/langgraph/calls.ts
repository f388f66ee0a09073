/** The check around each call that a model makes in a graph, whichever kind of node runs it. */

import type { RunnableConfig } from "@langchain/core/runnables";
import { need } from "../extend.js";
import { defaultsOf, isRefusal, type Kit } from "../kit.js";
import { ownValue, parsed } from "../results.js";
import type { Turn } from "../turn.js";
import { graphRuns, kits } from "./graphs.js";
import type { Library } from "./library.js";

export type ToolCall = { name: string; args: unknown; id?: string; type?: string };
type Tool = {
  name: string;
  description?: string;
  schema?: unknown;
  /** Where LangChain's MCP adapters keep a tool's annotations. */
  metadata?: { annotations?: unknown };
};
type State = { messages?: { tool_calls?: unknown[] }[]; lg_tool_call?: unknown };

export type RunTool = (
  this: { tools: Tool[] },
  call: ToolCall,
  config: RunnableConfig,
  state: unknown,
) => Promise<unknown>;

type Request = { toolCall: ToolCall; tool?: Tool; runtime: RunnableConfig };
type Handler = (request: Request) => Promise<unknown>;
type WrapToolCall = (request: Request, handler: Handler) => Promise<unknown>;
export type Invoke = (this: Tool, input: unknown, config?: RunnableConfig) => Promise<unknown>;

interface Attempt {
  call: ToolCall;
  tool: Tool | undefined;
  config: RunnableConfig;
  /** A resume runs the whole node again, so a pause would repeat the node's other calls. */
  isAlone: boolean;
}

/** For LangGraph's own `ToolNode`. */
export function checkedRunTool(
  library: Library,
  runTool: RunTool,
  kitOf: (node: object) => Kit | undefined,
): RunTool {
  return async function (call, config, state) {
    const kit = kitOf(this);
    const body = () => runTool.call(this, call, config, state);
    if (!kit) return body();
    const graph = graphRuns.getStore()?.graph;
    const turn = graph && !kits.has(this) ? await graph.caller() : kit.here();
    const tool = this.tools.find((each) => each.name === call.name);
    return checked(library, turn, { call, tool, config, isAlone: isAlone(config, state) }, body);
  };
}

const checkedNodes = new WeakSet<object>();

/**
 * For `createAgent`'s own kind of node. The check goes inside all the user's middleware, so that it
 * sees each edit and each retry. Outside a guarded graph the node is as it was.
 */
export function checkAgentsNode(library: Library, node: object): void {
  if (checkedNodes.has(node) || !("wrapToolCall" in node)) return;
  need(node, "createAgent's ToolNode", "tools");
  const { wrapToolCall: outer, tools } = node as { wrapToolCall?: WrapToolCall; tools: Tool[] };
  const wrapToolCall: WrapToolCall = async (request, handler) => {
    const turn = await graphRuns.getStore()?.graph.caller();
    if (!turn) return outer ? outer(request, handler) : handler(request);
    const inner: Handler = (request) => {
      const { toolCall: call, runtime: config } = request;
      const tool = request.tool ?? tools.find((each) => each.name === call.name);
      const attempt = { call, tool, config, isAlone: isAlone(config) };
      return checked(library, turn, attempt, () => handler(request));
    };
    const result = await (outer
      ? outer(request, inner)
      : withDefaultHandling(library, request, inner));
    // Middleware that retries turns a thrown refusal into a result.
    turn.throwIfStopped();
    return result;
  };
  const get = () => (graphRuns.getStore() ? wrapToolCall : outer);
  Object.defineProperty(node, "wrapToolCall", { get, configurable: true });
  checkedNodes.add(node);
}

/** For a node of the user's that gives a model's call to a tool by itself. */
export function checkedInvoke(library: Library, invoke: Invoke): Invoke {
  return async function (input, config) {
    const [place, call] = [graphRuns.getStore(), input as ToolCall | undefined];
    const body = () => invoke.call(this, input, config);
    const isChecked = place && "callId" in place && place.callId === call?.id;
    if (!place || call?.type !== "tool_call" || isChecked) return body();
    const attempt = { call, tool: this, config: config ?? {}, isAlone: false };
    return checked(library, await place.graph.caller(), attempt, body);
  };
}

async function checked(
  library: Library,
  turn: Turn,
  attempt: Attempt,
  body: () => Promise<unknown>,
) {
  const { Command, interrupt, isCommand } = library.langgraph;
  const { call, tool, config } = attempt;
  const graph = graphRuns.getStore()?.graph;
  turn.throwIfStopped();
  // Middleware can change the call's name or its tool alone, and it is the tool that runs.
  const { name } = tool ?? call;
  const options = {
    callId: call.id,
    defaults: defaults(library, tool?.schema),
    signal: config.signal,
    about: () => ({
      description: tool?.description,
      schema: tool?.schema && library.toJsonSchema(tool.schema as never),
      annotations: tool?.metadata?.annotations,
    }),
  };
  const step = await turn.call(name, call.args, options);
  if (attempt.isAlone && config.configurable?.__pregel_checkpointer) {
    // A resume value carries no authority: only an answer in the ledger ends the wait.
    const approval = await step.permit?.approval();
    while (approval?.status === "pending") interrupt({ subgrantApproval: approval });
  }
  try {
    const invoke = async () => {
      const result = await graphRuns.run(graph && { graph, callId: call.id }, body);
      if (library.ToolMessage.isInstance(result) && result.status === "error") {
        await step.failed("ToolError");
      }
      return result;
    };
    const result = await step.run(invoke, (output) => outputValue(library, call, output));
    turn.throwIfStopped();
    // A tool that sends the outer graph to another agent's node hands control to that agent.
    const isSending = isCommand(result) && result.graph === Command.PARENT;
    for (const target of isSending ? [result.goto ?? []].flat() : []) {
      await graph?.sendOn(turn, typeof target === "string" ? target : target.node);
    }
    return result;
  } catch (error) {
    if (!isRefusal(error)) throw error;
    const refusal = turn.refuse(error);
    if (turn.kit.throws || turn.actor.stopped) throw refusal;
    return failure(library, call, refusal.message);
  }
}

/** The tool's own value. A tool that returns a `Command` puts it in a message among the updates. */
function outputValue(library: Library, call: ToolCall, output: unknown): unknown {
  if (library.langgraph.isCommand(output)) {
    const { update } = output;
    const { messages } = Object(Array.isArray(update) ? Object.fromEntries(update) : update);
    const own = [messages].flat().findLast((each) => call.id && each?.tool_call_id === call.id);
    return own && messageValue(own);
  }
  return library.ToolMessage.isInstance(output) ? messageValue(output) : ownValue(output);
}

function messageValue(message: {
  content: unknown;
  status?: unknown;
  artifact?: unknown;
}): unknown {
  if (message.status === "error") return undefined;
  const artifacts = Array.isArray(message.artifact) ? message.artifact : [];
  const structured = artifacts.find((each) => each?.type === "mcp_structured_content");
  if (structured?.data != null) {
    const { content: text } = message;
    const content = typeof text === "string" ? [{ type: "text", text }] : text;
    return ownValue({ content, structuredContent: structured.data });
  }
  // LangChain has made text of whatever the tool returned, which may itself be an MCP result.
  const returned = parsed(message.content);
  const value = ownValue(returned);
  return value === returned ? message.content : value;
}

/** Whether the node's task is this one call. */
function isAlone(config: RunnableConfig, state?: unknown): boolean {
  const task: State = config.configurable?.__pregel_scratchpad?.currentTaskInput ?? {};
  if (task.lg_tool_call) return true;
  const given = state ?? task;
  const messages: State["messages"] = Array.isArray(given) ? given : (given as State).messages;
  return messages?.findLast((each) => each.tool_calls)?.tool_calls?.length === 1;
}

/** Any `wrapToolCall` makes LangChain rethrow a tool's error. This keeps what it does without one. */
async function withDefaultHandling(
  library: Library,
  request: Request,
  handler: Handler,
): Promise<unknown> {
  try {
    return await handler(request);
  } catch (error) {
    const isHandled =
      library.langgraph.isGraphBubbleUp((error ?? undefined) as Error) ||
      Object(error)["~brand"] === "ToolInvocationError";
    if (isHandled || isRefusal(error) || request.runtime.signal?.aborted) throw error;
    return failure(library, request.toolCall, `${error}\n Please fix your mistakes.`);
  }
}

function failure({ ToolMessage }: Library, { name, id }: ToolCall, content: string): unknown {
  return new ToolMessage({ content, name, tool_call_id: id ?? "", status: "error" });
}

function defaults({ toJsonSchema }: Library, schema: unknown): object | undefined {
  try {
    return schema ? defaultsOf(toJsonSchema(schema as never)) : undefined;
  } catch {
    // A schema with no JSON form shows no defaults, so a rule finds those arguments missing.
    return undefined;
  }
}
