import type * as native from "./addon.js";
import { Authority, type AuthorityInit, authorityHandle, callOf } from "./authority.js";
import { AuthorityDenied, messageOf, warn } from "./errors.js";
import { noteModel } from "./frames.js";
import { parse } from "./json.js";
import {
  addon,
  Clock,
  decisionOf,
  given,
  HANDLE,
  later,
  only,
  pathOf,
  translated,
} from "./native.js";
import { Permit } from "./permit.js";
import { restore, snapshot } from "./snapshot.js";
import type { Approval, CallOptions, Decision, Json, LedgerOptions, Path } from "./types.js";

export interface IssueOptions extends LedgerOptions {
  task?: string | undefined;
  /** The run's id. The default is `chain`. */
  chainId?: string | undefined;
  /** The ledger's file, which must be absent or empty. Without it the ledger is in memory. */
  auditPath?: Path | undefined;
  maxDepth?: number | undefined;
  /** The most live children of one agent. */
  maxFanout?: number | undefined;
  maxAgents?: number | undefined;
  strictMetering?: boolean | undefined;
  /** Revokes an agent on its `n`th denial. */
  strikes?: { n: number; mode?: "same_scope" | "total" | undefined } | undefined;
}

export interface HandoffOptions {
  task?: string | undefined;
  /** The framework's id for the hand-off. One that re-enters gets the same child while it lives. */
  callId?: string | undefined;
}

export interface AdmitOptions {
  /** The framework's id for the call, by which a paused call re-enters. */
  callId?: string | undefined;
  /** What the tool uses for the arguments that the call leaves out. */
  defaults?: object | undefined;
}

/** One agent of a run, as `Guard.graph` lists it. */
export interface GraphNode {
  id: string;
  parent: string | null;
  agent: string;
  task: string;
  depth: number;
  revoked: boolean;
  authority: Record<string, Json>;
}

/** Computes a tool's context from a copy of its arguments. An error denies the call. */
// biome-ignore lint/suspicious/noExplicitAny: each function knows its own tool's arguments
export type ContextFn = (args: any) => object | PromiseLike<object>;

/** `true` approves a held call, `false` rejects it, and anything else leaves it held. */
export type OnAsk = (approval: Approval) => boolean | undefined | PromiseLike<boolean | undefined>;

/** @internal The user's code that a run calls. */
export interface Hooks {
  contextFns?: ReadonlyMap<string, ContextFn>;
  onAsk?: OnAsk | undefined;
  clock?: Clock | undefined;
}

type Admitter = native.Guard | native.Actor;

const LEDGER_OPTIONS = ["durability", "clock"];
const LIMITS = ["maxDepth", "maxFanout", "maxAgents", "strictMetering", "strikes"];

/** One agent's place in a run: what it holds, and the way to check its calls and hand work on. */
export class Guard {
  /** The node's name, such as `ticket-812:n1`. */
  readonly nodeId: string;
  readonly agentId: string;
  /** The run's id. */
  readonly chainId: string;
  /** @internal */
  readonly [HANDLE]: native.Guard;
  readonly #hooks: Hooks;
  #checker: native.Checker | undefined;

  private constructor(handle: native.Guard, hooks: Hooks) {
    this.nodeId = handle.nodeId;
    this.agentId = handle.agentId;
    this.chainId = handle.chainId;
    this[HANDLE] = handle;
    this.#hooks = hooks;
  }

  /** @internal */
  static of(handle: native.Guard, hooks: Hooks = {}): Guard {
    return new Guard(handle, hooks);
  }

  /** Starts a run whose root, `agent`, holds `authority`. */
  static async issue(
    agent: string,
    authority: Authority | AuthorityInit,
    options: IssueOptions = {},
  ): Promise<Guard> {
    only(options, ["task", "chainId", "auditPath", ...LIMITS, ...LEDGER_OPTIONS]);
    const clock = Clock.of(options.clock);
    const strikes = options.strikes && given(options.strikes);
    const fields = given({ ...options, auditPath: pathOf(options.auditPath), strikes });
    const issue = () => addon.Run.issue(agent, authorityHandle(authority), fields, clock?.[HANDLE]);
    return new Guard((await later(issue, clock)).root(), { clock });
  }

  /** Joins the run whose ledger is this file, as `node` or else as its root. */
  static async open(
    path: Path,
    options: LedgerOptions & { node?: string | undefined } = {},
  ): Promise<Guard> {
    only(options, ["node", ...LEDGER_OPTIONS]);
    const clock = Clock.of(options.clock);
    const open = () => addon.Run.open(pathOf(path), options.durability, clock?.[HANDLE]);
    const root = new Guard((await later(open, clock)).root(), { clock });
    return options.node === undefined ? root : root.at(options.node);
  }

  /** What the agent holds. */
  get authority(): Authority {
    return new Authority(undefined, this[HANDLE].authority);
  }

  /** Decides a call, records the decision and, on an allow, charges its budgets: all in one step. */
  async check(scope: string, options?: CallOptions): Promise<Decision> {
    const [, context, args, tool, metered] = callOf(scope, options);
    this.#checker ??= this[HANDLE].checker();
    this.#hooks.clock?.read();
    // Not through `ask`, whose promise would be a large part of what an allow costs.
    try {
      const reply = addon.check(this.#checker, scope, context, args, tool, metered);
      return decisionOf(typeof reply === "string" ? reply : await reply);
    } catch (error) {
      throw translated(error);
    }
  }

  /** As `check`, but a denial throws `AuthorityDenied`. */
  async enforce(scope: string, options?: CallOptions): Promise<Decision> {
    const decision = await this.check(scope, options);
    if (!decision.allowed) throw new AuthorityDenied(decision);
    return decision;
  }

  /** What an enforcing `check` would say, with nothing recorded or charged. */
  async wouldAllow(scope: string, options?: CallOptions): Promise<Decision> {
    return decisionOf(await this.ask((guard) => guard.wouldAllow(...callOf(scope, options))));
  }

  /** Decides a model's call of a tool, by what the run's policy says that the tool means. */
  async admit(tool: string, args?: unknown, options: AdmitOptions = {}): Promise<Permit> {
    only(options, ["callId", "defaults"]);
    return this.admitSnapshot(tool, snapshot(args), options);
  }

  /** @internal With `by`, the call is that actor's, which is acting as this guard. */
  async admitSnapshot(
    tool: string,
    args: native.JsonText,
    options: AdmitOptions & { wrapper?: native.Wrapper; about?: native.JsonText | undefined },
    by: Admitter = this[HANDLE],
  ): Promise<Permit> {
    const defaults = options.defaults === undefined ? undefined : snapshot(options.defaults);
    const callId = options.callId ?? undefined;
    const call: native.ToolCall = { tool, args, defaults, callId, wrapper: options.wrapper };
    if (options.about !== undefined) call.about = options.about;
    const compute = this.#hooks.contextFns?.get(tool);
    if (compute) await addContext(call, compute);
    const permit = await this.#decide(call, by);

    const { onAsk } = this.#hooks;
    const approval = onAsk && (await permit.approval());
    if (!approval) return permit;
    let answer: unknown;
    try {
      answer = await onAsk(approval);
    } catch (error) {
      warn(`onAsk failed, so the call stays held: ${messageOf(error)}`);
    }
    if (typeof answer !== "boolean") return permit;
    await permit.answer(answer, "on_ask");
    return this.#decide(call, by);
  }

  async #decide(call: native.ToolCall, by: Admitter): Promise<Permit> {
    return Permit.of(await this.ask(() => by.admit(call)), this.#hooks.clock);
  }

  /** Starts a child that holds the meet of this agent's authority and `request`. */
  async delegate(
    agent: string,
    request: Authority | AuthorityInit,
    options: { task?: string | undefined } = {},
  ): Promise<Guard> {
    only(options, ["task"]);
    noteModel();
    return this.#find((guard) =>
      guard.delegate(agent, authorityHandle(request), options.task ?? ""),
    );
  }

  /** Starts the child that the run's policy gives `agent`, or throws `AuthorityError`. */
  async handoff(agent: string, options?: HandoffOptions): Promise<Guard> {
    noteModel();
    return this.#find((guard) => guard.handoff(agent, ...taskAndId(options)));
  }

  /** Passes control: an ancestor is resumed and those between complete; anyone else is a hand-off. */
  async transfer(agent: string, options?: HandoffOptions): Promise<Guard> {
    return this.#find((guard) => guard.transfer(agent, ...taskAndId(options)));
  }

  /** Whether a hand-off to `agent` would be accepted now. Nothing is recorded. */
  wouldDelegate(agent: string): Promise<Decision> {
    return this.ask((guard) => guard.wouldDelegate(agent)).then(decisionOf);
  }

  /** The guard of this node or of one below it. */
  at(nodeId: string): Promise<Guard> {
    return this.#find((guard) => guard.at(nodeId));
  }

  /** Revokes this agent, or a node below it, with all its descendants. Gives the nodes revoked. */
  revoke(nodeId: string = this.nodeId): Promise<string[]> {
    return this.ask((guard) => guard.revoke(nodeId));
  }

  /** Revokes every node of `agent` in this agent's subtree, and bans it from that subtree. */
  revokeAgent(agent: string): Promise<string[]> {
    return this.ask((guard) => guard.revokeAgent(agent));
  }

  /** Ends this agent's part. It gives false, and does nothing, while a call awaits its outcome. */
  complete(): Promise<boolean> {
    return this.ask((guard) => guard.complete());
  }

  /** What is left of the budget on `field`, counting every ancestor's. Null if there is none. */
  remaining(field: string): Promise<number | null> {
    return this.ask((guard) => guard.remaining(field));
  }

  isRevoked(): Promise<boolean> {
    return this.ask((guard) => guard.isRevoked());
  }

  isExpired(): Promise<boolean> {
    return this.ask((guard) => guard.isExpired());
  }

  isComplete(): Promise<boolean> {
    return this.ask((guard) => guard.isComplete());
  }

  /** Every agent of the run. */
  async graph(): Promise<GraphNode[]> {
    return parse<{ nodes: never }>(await this.ask((guard) => guard.graph())).nodes;
  }

  /** The run's ledger so far. */
  async entries(): Promise<Record<string, Json>[]> {
    const lines = (await this.ask((guard) => guard.ledgerText())).trimEnd().split("\n");
    return lines.map((line) => parse(line));
  }

  /** @internal */
  ask<T>(call: (guard: native.Guard) => native.Reply<T>): Promise<T> {
    return later(() => call(this[HANDLE]), this.#hooks.clock);
  }

  /** @internal The guard of a node of the same run, which is this object if it is this node. */
  beside(handle: native.Guard): Guard {
    return handle.nodeId === this.nodeId ? this : new Guard(handle, this.#hooks);
  }

  async #find(find: (guard: native.Guard) => native.Reply<native.Guard>): Promise<Guard> {
    return new Guard(await this.ask(find), this.#hooks);
  }
}

/** Adds what the tool's context function gives, or why it gave nothing. */
async function addContext(call: native.ToolCall, compute: ContextFn): Promise<void> {
  try {
    const args = { ...restore<object>(call.defaults ?? "{}"), ...restore<object>(call.args) };
    call.context = snapshot(await compute(args));
  } catch (error) {
    call.contextError = messageOf(error);
  }
}

/** @internal */
export function taskAndId(
  options: HandoffOptions = {},
): [task: string, callId: string | undefined] {
  only(options, ["task", "callId"]);
  return [options.task ?? "", options.callId];
}
