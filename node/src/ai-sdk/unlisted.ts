/**
 * Guards the AI SDK's agents that nobody protected.
 *
 * `ToolLoopAgent` has two methods to wrap. `generateText` and `streamText` are plain exports, which
 * cannot be wrapped, so they are found through the SDK's telemetry, which has two halves:
 *
 * - Its tracing channel tells of each generation, whatever integrations the call names, but cannot
 *   throw an error. So a check is put in each tool that it shows, which is inert anywhere else.
 * - A global integration can throw. It stops an agent that may not start before its model is
 *   called, and stops the tools that the channel did not show.
 */

import { AsyncLocalStorage } from "node:async_hooks";
import { type Channel, channel } from "node:diagnostics_channel";
import { AuthorityError, warn } from "../errors.js";
import { wrapOnce } from "../extend.js";
import { noteModel } from "../frames.js";
import { Hearing } from "../hearing.js";
import { adopt } from "../kit.js";
import { quoted } from "../native.js";
import {
  ADAPTER,
  type Agent,
  bodies,
  type Call,
  checks,
  type Execute,
  Generation,
  type Place,
  places,
  type Settings,
  type Tool,
  takesCheck,
  views,
} from "./generation.js";
import { answersIn } from "./origin.js";

interface Span {
  type: string;
  event: Settings & {
    functionId?: string;
    recordInputs?: boolean;
    toolCall?: { toolCallId: string; toolName: string };
  };
}

type Wrapped<T> = { execute: () => PromiseLike<T> };

const WAY_OUT = "call it through protect(generateText, gate) or protect(streamText, gate)";

/** The generation that each open span stands for. */
const spans = new WeakMap<object, Generation>();
/** For each generation with no checks of its own, the names of its tools that have one in place. */
const checkedTools = new WeakMap<Generation, Set<string>>();
/** The generations that have come through our integration, which can therefore refuse their tools. */
const integrated = new WeakSet<Generation>();
/** Node drops a channel, with its subscribers, once nothing refers to it. */
const channels: Channel[] = [];

export function guardUnlisted(agentPrototype: object, channelName: string): void {
  for (const method of ["generate", "stream"] as const) {
    wrapOnce<Call>(agentPrototype, method, (original) => {
      return function (this: Agent, call: Settings) {
        const kit = views.has(this) ? undefined : adopt(ADAPTER);
        if (!kit) return original.call(this, call);
        return new Generation(kit, { name: this.id }).byAgent(this, method, original, call);
      };
    });
  }
  if (channels.length === 0) {
    const [start, end] = ["start", "asyncEnd"].map((at) => channel(`tracing:${channelName}:${at}`));
    channels.push(start as Channel, end as Channel);
    // The store that is bound last is the outermost.
    start?.bindStore(new Veto() as never, (span) => isVetoed(span as Span));
    start?.bindStore(places as never, (span) => placeOf(span as Span));
    end?.subscribe((span) => void spans.get(span as Span)?.end());
  }
  const global = globalThis as { AI_SDK_TELEMETRY_INTEGRATIONS?: object[] };
  global.AI_SDK_TELEMETRY_INTEGRATIONS ??= [];
  if (!global.AI_SDK_TELEMETRY_INTEGRATIONS.includes(integration)) {
    global.AI_SDK_TELEMETRY_INTEGRATIONS.push(integration);
  }
}

/** The place of the code that runs inside a span. */
function placeOf(span: Span): Place | undefined {
  const outer = places.getStore();
  if (span.type === "generateText" || span.type === "streamText") return begin(span, outer);
  if (span.type !== "executeTool" || !outer || !span.event.toolCall) return outer;
  const place = { generation: outer.generation, toolCall: span.event.toolCall };
  if (isUnchecked(place)) void sayUnseen(place.generation, place.toolCall.toolName);
  return place;
}

function begin(span: Span, outer: Place | undefined): Place | undefined {
  const { tools = {}, functionId, recordInputs } = span.event;
  noteModel();
  let generation = outer?.isAnnounced ? outer.generation : undefined;
  if (!generation) {
    const kit = adopt(ADAPTER);
    // With no tools it is a call of a model, and no agent. `recordInputs: false` hides the tools.
    if (!kit || (Object.keys(tools).length === 0 && recordInputs !== false)) return undefined;
    generation = new Generation(kit, { name: functionId, isGuess: true });
    checkedTools.set(generation, new Set());
  }
  generation.learn(span.event);
  generation.isStreamed ||= span.type === "streamText";
  for (const [name, tool] of Object.entries(tools)) {
    if (checkInPlace(tool)) checkedTools.get(generation)?.add(name);
  }
  spans.set(span, generation);
  return { generation };
}

/** Gives whether the tool needs no further check. A frozen one cannot take any. */
function checkInPlace(tool: Tool): boolean {
  if (!takesCheck(tool)) return true;
  const body = tool.execute;
  if (checks.has(body) || bodies.has(body)) return true;
  const execute: Execute = function (this: Tool, input, options) {
    const { generation, toolCall } = places.getStore() ?? {};
    return generation && toolCall
      ? generation.execute(toolCall.toolName, this, body, input, options)
      : body.call(this, input, options);
  };
  bodies.set(execute, body);
  return Reflect.set(tool, "execute", execute);
}

function isUnchecked({ generation, toolCall }: Place): boolean {
  const checked = checkedTools.get(generation);
  return checked !== undefined && toolCall !== undefined && !checked.has(toolCall.toolName);
}

function mustNotRun(place: Place): boolean {
  const { gate, unguarded } = place.generation.kit;
  const isLetThrough = gate.mode === "observe" || unguarded.includes(`${place.toolCall?.toolName}`);
  return isUnchecked(place) && !isLetThrough;
}

function isVetoed({ type, event: { toolCall } }: Span): boolean {
  const generation = places.getStore()?.generation;
  if (type !== "executeTool" || !generation || !toolCall) return false;
  return !integrated.has(generation) && mustNotRun({ generation, toolCall });
}

/**
 * The last resort, for a call that both hides its tools and replaces our integration. A channel
 * runs a span's work through each store that is bound to it, and this one leaves a vetoed span's
 * undone. The SDK then ends the generation, as it does for any call that has no result.
 */
class Veto extends AsyncLocalStorage<boolean> {
  override run<R>(isVetoed: boolean, work: () => R): R {
    return isVetoed ? (Promise.resolve() as R) : work();
  }
}

async function sayUnseen(generation: Generation, tool: string): Promise<void> {
  warn(`the AI SDK hid the tool ${quoted(tool)} from its check: ${WAY_OUT}`);
  const turn = await generation.turn().catch(() => undefined);
  await (turn ?? generation.kit.here()).flag("silent_child", [tool]);
}

const integration = {
  onEnd(event: unknown): void {
    const kit = adopt(ADAPTER);
    if (kit) Hearing.here(kit.gate)?.remember(answersIn(event));
  },

  async executeLanguageModelCall<T>({ execute }: Wrapped<T>): Promise<T> {
    const generation = places.getStore()?.generation;
    if (generation) integrated.add(generation);
    if (generation && checkedTools.get(generation)?.size) {
      (await generation.turn()).throwIfStopped();
    }
    return execute();
  },

  async executeTool<T>({ execute }: Wrapped<T>): Promise<T> {
    const place = places.getStore();
    if (!place?.toolCall || !mustNotRun(place)) return execute();
    const tool = place.toolCall.toolName;
    const message = `The call of ${quoted(tool)} was denied, as it cannot be checked: ${WAY_OUT}.`;
    throw new AuthorityError(message, "no_authority");
  },
};
