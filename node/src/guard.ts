import { Authority, type AuthorityInit, authorityHandle, callJson } from "./authority.js";
import { AuthorityDenied, messageOf, warn } from "./errors.js";
import {
  HANDLE,
  type Handle,
  type Made,
  now,
  only,
  operations,
  pathOf,
  read,
  Site,
} from "./native.js";
import { Permit } from "./permit.js";
import { name, restore, snapshot } from "./snapshot.js";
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

/** @internal The code that a gate brings to its runs. */
export interface Hooks {
  contextFns?: ReadonlyMap<string, ContextFn>;
  onAsk?: OnAsk | undefined;
}

/** @internal */
export type GuardFacts = Made<{
  nodeId: string;
  agentId: string;
  chainId: string;
  remote: boolean;
}>;

const LEDGER_OPTIONS = ["durability", "clock"];
const LIMITS = ["maxDepth", "maxFanout", "maxAgents", "strictMetering", "strikes"];
const { check } = operations;

/** One agent's place in a run: what it holds, and the way to check its calls and hand work on. */
export class Guard {
  /** The node's name, such as `ticket-812:n1`. */
  readonly nodeId: string;
  readonly agentId: string;
  /** The run's id. */
  readonly chainId: string;
  /** @internal */
  readonly [HANDLE]: Handle;
  readonly #site: Site;
  readonly #hooks: Hooks;

  private constructor(made: unknown, site: unknown, hooks: unknown) {
    const facts = made as GuardFacts;
    this.nodeId = facts.nodeId;
    this.agentId = facts.agentId;
    this.chainId = facts.chainId;
    this[HANDLE] = facts.handle;
    this.#site = (site as Site).reaching(facts.remote);
    this.#hooks = hooks as Hooks;
  }

  /** @internal */
  static of(facts: GuardFacts, site: Site, hooks: Hooks = {}): Guard {
    return new Guard(facts, site, hooks);
  }

  /** Starts a run whose root, `agent`, holds `authority`. */
  static async issue(
    agent: string,
    authority: Authority | AuthorityInit,
    options: IssueOptions = {},
  ): Promise<Guard> {
    only(options, ["task", "chainId", "auditPath", ...LIMITS, ...LEDGER_OPTIONS]);
    const { strikes, auditPath } = options;
    const site = Site.of(options);
    const fields = { ...options, agent, auditPath: pathOf(auditPath), clock: undefined };
    const striking = { strikes: strikes && (strikes.n ?? "none"), strikeMode: strikes?.mode };
    const handles = [authorityHandle(authority), site.clock?.handle] as const;
    return Guard.of(await site.call("issue", { ...fields, ...striking }, ...handles), site);
  }

  /** Joins the run whose ledger is this file, as `node` or else as its root. */
  static async open(
    path: Path,
    options: LedgerOptions & { node?: string | undefined } = {},
  ): Promise<Guard> {
    only(options, ["node", ...LEDGER_OPTIONS]);
    const site = Site.of(options);
    const fields = { path: pathOf(path), durability: options.durability };
    const root = Guard.of(await site.later("open", fields, [site.clock?.handle]), site);
    return options.node === undefined ? root : root.at(options.node);
  }

  /** What the agent holds. */
  get authority(): Authority {
    return new Authority(undefined, now("authorityOf", {}, this[HANDLE]));
  }

  /** @internal */
  get site(): Site {
    return this.#site;
  }

  /** Decides a call, records the decision and, on an allow, charges its budgets: all in one step. */
  async check(scope: string, options?: CallOptions): Promise<Decision> {
    const json = callJson(scope, options);
    if (this.#site.waits || this.#site.clock) return this.ask("check", json);
    return read(check?.(json, this[HANDLE]));
  }

  /** As `check`, but a denial throws `AuthorityDenied`. */
  async enforce(scope: string, options?: CallOptions): Promise<Decision> {
    const decision = await this.check(scope, options);
    if (!decision.allowed) throw new AuthorityDenied(decision);
    return decision;
  }

  /** What an enforcing `check` would say, with nothing recorded or charged. */
  async wouldAllow(scope: string, options?: CallOptions): Promise<Decision> {
    return this.ask("wouldAllow", callJson(scope, options));
  }

  /** Decides a model's call of a tool, by what the run's policy says that the tool means. */
  async admit(tool: string, args?: unknown, options: AdmitOptions = {}): Promise<Permit> {
    only(options, ["callId", "defaults"]);
    return this.admitSnapshot(tool, snapshot(args), options);
  }

  /** @internal */
  async admitSnapshot(tool: string, args: string, options: AdmitOptions): Promise<Permit> {
    const given = snapshot(options);
    const computed = await this.#compute(tool, args, given);
    const parts = [`"args":${args},"tool":${name(tool)}`, given.slice(1, -1), computed];
    const json = `{${parts.filter(Boolean).join(",")}}`;
    const permit = Permit.of(this.#site, await this.ask("admit", json));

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
    return Permit.of(this.#site, await this.ask("admit", json));
  }

  /** The JSON member that says what the tool's context function gave, if it has one. */
  async #compute(tool: string, args: string, options: string): Promise<string> {
    const compute = this.#hooks.contextFns?.get(tool);
    if (!compute) return "";
    try {
      const all = { ...restore<AdmitOptions>(options).defaults, ...restore<object>(args) };
      return `"context":${snapshot(await compute(all))}`;
    } catch (error) {
      return `"contextError":${name(messageOf(error))}`;
    }
  }

  /** Starts a child that holds the meet of this agent's authority and `request`. */
  async delegate(
    agent: string,
    request: Authority | AuthorityInit,
    options: { task?: string | undefined } = {},
  ): Promise<Guard> {
    only(options, ["task"]);
    return this.#beside("delegate", handoffJson(agent, options), authorityHandle(request));
  }

  /** Starts the child that the run's policy gives `agent`, or throws `AuthorityError`. */
  async handoff(agent: string, options?: HandoffOptions): Promise<Guard> {
    return this.#beside("handoff", handoffJson(agent, options));
  }

  /** Passes control: an ancestor is resumed and those between complete; anyone else is a hand-off. */
  async transfer(agent: string, options?: HandoffOptions): Promise<Guard> {
    return this.#beside("transfer", handoffJson(agent, options));
  }

  /** Whether a hand-off to `agent` would be accepted now. Nothing is recorded. */
  wouldDelegate(agent: string): Promise<Decision> {
    return this.ask("wouldDelegate", { agent });
  }

  /** The guard of this node or of one below it. */
  at(nodeId: string): Promise<Guard> {
    return this.#beside("at", { nodeId });
  }

  /** Revokes this agent, or a node below it, with all its descendants. Gives the nodes revoked. */
  revoke(nodeId: string = this.nodeId): Promise<string[]> {
    return this.ask("revoke", { nodeId });
  }

  /** Revokes every node of `agent` in this agent's subtree, and bans it from that subtree. */
  revokeAgent(agent: string): Promise<string[]> {
    return this.ask("revokeAgent", { agent });
  }

  /** Ends this agent's part. It gives false, and does nothing, while a call awaits its outcome. */
  complete(): Promise<boolean> {
    return this.ask("complete");
  }

  /** What is left of the budget on `field`, counting every ancestor's. Null if there is none. */
  remaining(field: string): Promise<number | null> {
    return this.ask("remaining", { field });
  }

  isRevoked(): Promise<boolean> {
    return this.ask("isRevoked");
  }

  isExpired(): Promise<boolean> {
    return this.ask("isExpired");
  }

  isComplete(): Promise<boolean> {
    return this.ask("isComplete");
  }

  /** Every agent of the run. */
  async graph(): Promise<GraphNode[]> {
    return (await this.ask<{ nodes: GraphNode[] }>("graph")).nodes;
  }

  /** The run's ledger so far. */
  async entries(): Promise<Record<string, Json>[]> {
    const lines = (await this.ask<string>("ledgerText")).trimEnd().split("\n");
    return lines.map((line) => JSON.parse(line));
  }

  /** @internal */
  ask<T>(operation: string, fields: object | string = "{}", other?: Handle): Promise<T> {
    return this.#site.call(operation, fields, this[HANDLE], other);
  }

  async #beside(operation: string, fields: object | string, other?: Handle): Promise<Guard> {
    return Guard.of(await this.ask(operation, fields, other), this.#site, this.#hooks);
  }
}

function handoffJson(agent: string, options: HandoffOptions = {}): string {
  only(options, ["task", "callId"]);
  return `{"agent":${name(agent)},"callId":${name(options.callId)},"task":${name(options.task)}}`;
}
