/** The Vercel AI SDK: `protect(agent, gate)`, or `protect(generateText, gate, { name })`. */

import { denial, isStream, isStreamer, streaming } from "../calls.js";
import { record } from "../errors.js";
import type { Gate } from "../gate.js";
import type { Guard } from "../guard.js";
import { isRefusal, Kit, type ProtectOptions, protectOnce } from "../kit.js";
import type { Permit } from "../permit.js";
import type { Frame } from "../run.js";

export interface Options extends ProtectOptions {
  /** The agent's name in the policy. The default is its `id`. */
  name?: string | undefined;
}

type Call = { toolCallId: string; abortSignal?: AbortSignal };
type Hook<Result> = (...args: unknown[]) => Result;

interface Tool {
  execute?: (input: unknown, call: Call) => unknown;
  needsApproval?: boolean | ((input: unknown, call: Call) => unknown);
  experimental_toolCaller?: unknown;
}

interface Settings {
  tools?: Record<string, Tool>;
  prepareCall?: (call: Settings) => Settings | undefined | PromiseLike<Settings | undefined>;
  prepareStep?: Hook<unknown>;
  onEnd?: Hook<unknown>;
  onFinish?: Hook<unknown>;
}

interface Agent {
  id?: string;
  settings: Settings;
  generate: Hook<Promise<unknown>>;
  stream: Hook<Promise<unknown>>;
}

/** The SDK replaces this tool's body with a search that only leads the model to other tools. */
const SEARCH = Symbol.for("vercel.ai.toolSearch");
/** The settings that the SDK awaits while an agent is at work. */
const HOOKS =
  /^(experimental_)?(on(?!End|Finish|Error|Abort)[A-Z]\w+|repairToolCall|toolApproval)$/;

/** Gives a guarded `ToolLoopAgent`, `generateText` or `streamText`. The target is not changed. */
export function protect<T extends object>(target: T, gate: Gate, options: Options = {}): T {
  const kit = new Kit(gate, { module: "subgrant/ai-sdk", hook: "Tool.execute" }, options, "name");
  return protectOnce(target, () => wrapped(kit, target, options));
}

function wrapped<T extends object>(kit: Kit, target: T, options: Options): T {
  if (typeof target === "function") {
    return ((settings: Settings) => {
      const turn = new Turn(kit, options.name);
      const result = (target as Hook<unknown>)(turn.guarded(settings));
      return result instanceof Promise ? turn.ending(result) : result;
    }) as T;
  }

  const agent = target as unknown as Agent;
  if (typeof agent?.generate !== "function" || typeof agent.settings !== "object") {
    throw new TypeError("protect takes a ToolLoopAgent, generateText or streamText");
  }
  refuseUnguardable(kit, agent.settings.tools);
  const guarded = (method: "generate" | "stream") =>
    async function (this: Agent, call: Settings) {
      const turn = new Turn(kit, options.name ?? agent.id);
      // Last, so that it sees the tools that the user's own `prepareCall` gives.
      const prepareCall = async (base: Settings) =>
        turn.guarded((await agent.settings.prepareCall?.(base)) ?? base);
      const settings = { value: { ...turn.hooked(agent.settings), prepareCall } };
      const result = agent[method].call(Object.create(agent, { settings }), turn.watched(call));
      return method === "generate" ? turn.ending(result) : result;
    };
  return Object.create(agent, {
    generate: { value: guarded("generate"), writable: true, configurable: true },
    stream: { value: guarded("stream"), writable: true, configurable: true },
  });
}

function whyUnguardable(tool: Tool): string | undefined {
  if (typeof tool.execute !== "function") return "it has no `execute`, so it runs elsewhere";
  return tool.experimental_toolCaller ? "the SDK replaces its `execute`" : undefined;
}

function refuseUnguardable(kit: Kit, tools: Settings["tools"] = {}): void {
  const found = Object.entries(tools).map(([name, tool]) => [name, whyUnguardable(tool)]);
  kit.cannotGuard(found.filter((each): each is [string, string] => each[1] !== undefined));
}

/** One generation by one agent. It keeps its caller's frame, since a stream's reader has another. */
class Turn {
  readonly #kit: Kit;
  readonly #name: string | undefined;
  readonly #frame: Frame | undefined;
  readonly #denied = new Map<string, Permit>();
  #guard: Promise<Guard | undefined> | undefined;

  constructor(kit: Kit, name: string | undefined) {
    this.#kit = kit;
    this.#name = name;
    this.#frame = kit.gate.frame;
  }

  guarded(settings: Settings): Settings {
    refuseUnguardable(this.#kit, settings.tools);
    const tools = Object.entries(settings.tools ?? {}).map(([name, tool]) => [
      name,
      whyUnguardable(tool) || SEARCH in tool ? tool : this.#tool(name, tool),
    ]);
    const prepareStep = (...step: unknown[]) =>
      this.#inside(async () => {
        const guard = await this.#start();
        this.#kit.stopIfHalted(false);
        return this.#kit.actingAs(guard, () => settings.prepareStep?.(...step));
      });
    const guarded = { ...this.watched(settings), prepareStep };
    return settings.tools ? { ...guarded, tools: Object.fromEntries(tools) } : guarded;
  }

  /** The same settings, with the agent completed at their end. */
  watched(settings: Settings): Settings {
    const onEnd = async (...event: unknown[]) => {
      await this.#complete();
      await (settings.onEnd ?? settings.onFinish)?.(...event);
    };
    return { ...this.hooked(settings), onEnd };
  }

  /** The same settings, with hooks that act as the agent. `prepareStep` throws a refused start. */
  hooked(settings: Settings): Settings {
    const acting = (hook: Hook<unknown>) => (event: unknown) =>
      this.#inside(async () =>
        this.#kit.actingAs(await this.#start().catch(() => undefined), () => hook(event)),
      );
    const hooks = Object.entries(settings)
      .filter(([key, hook]) => HOOKS.test(key) && typeof hook === "function")
      .map(([key, hook]) => [key, acting(hook)]);
    return { ...settings, ...Object.fromEntries(hooks) };
  }

  async ending<T>(generating: Promise<T>): Promise<T> {
    try {
      return await generating;
    } finally {
      await this.#complete();
      this.#inside(() => this.#kit.stopIfHalted(true));
    }
  }

  #inside<T>(body: () => T): T {
    return this.#kit.gate.within(this.#frame, body);
  }

  #start(): Promise<Guard | undefined> {
    this.#guard ??= this.#kit.start(this.#name);
    return this.#guard;
  }

  async #complete(): Promise<void> {
    const guard = await this.#guard?.catch(() => undefined);
    if (guard && guard !== this.#frame?.guard) await record(guard.complete());
  }

  #tool(name: string, tool: Tool): Tool {
    const kit = this.#kit;
    const admit = async (input: unknown, { toolCallId: callId, abortSignal: signal }: Call) => {
      const denied = this.#denied.get(callId);
      this.#denied.delete(callId);
      return denied ?? kit.admit(await this.#start(), name, input, { callId, signal });
    };

    /** The child of a hand-off, or the permit of a call. A refusal is thrown. */
    const begin = (input: unknown, call: Call) =>
      this.#inside(async () => {
        try {
          const guard = await this.#start();
          if (kit.namesAgent(name)) {
            return { child: await kit.spawn(guard, name, { callId: call.toolCallId }) };
          }
          const permit = await admit(input, call);
          if (!permit.allowed) throw denial(permit);
          return { permit, guard };
        } catch (error) {
          throw isRefusal(error) ? kit.refused(error) : error;
        }
      });

    const once = async (input: unknown, call: Call) => {
      const { child, permit, guard } = await begin(input, call);
      const body = async () => {
        let output = tool.execute?.(input, call);
        if (isStream(output)) for await (output of output);
        return output;
      };
      return this.#inside(() =>
        child ? kit.delegate(child, body) : kit.running(permit, guard, body),
      );
    };

    const run = this.#frame?.run;
    async function* stream(input: unknown, call: Call) {
      const { child, permit, guard } = await begin(input, call);
      const frame: Frame = child ? { run, guard: child } : { run, guard, started: [] };
      const body = () => tool.execute?.(input, call) as AsyncIterable<unknown>;
      try {
        yield* streaming(permit, body, (step) => kit.gate.within(frame, step));
      } finally {
        if (child && !frame.reported) await kit.flagSilent(child, name);
        for (const each of child ? [child] : (frame.started ?? [])) await record(each.complete());
      }
    }
    // The SDK tells a stream from a promise at once, before the check can have answered.
    const guarded: Tool = { ...tool, execute: isStreamer(tool.execute) ? stream : once };

    // A sub-agent's request for approval would reach nobody.
    if (this.#inside(() => kit.isOnTop && kit.mayHold(name))) {
      guarded.needsApproval = (input, options) =>
        this.#inside(async () => {
          const { needsApproval: own } = tool;
          if (await (typeof own === "function" ? own(input, options) : own)) return true;
          return kit.holds(admit(input, options), this.#denied, options.toolCallId);
        });
    }
    return guarded;
  }
}
