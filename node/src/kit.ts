/** What every adapter needs, so that an adapter is only hooks. An unknown guard is a denial. */

import { admit, completing, denial, running, sender } from "./calls.js";
import { AuthorityDenied, AuthorityError, record, StoreError } from "./errors.js";
import { checkedOnDeny, Gate, type OnDeny } from "./gate.js";
import type { AdmitOptions, Guard, HandoffOptions } from "./guard.js";
import { only } from "./native.js";
import type { Permit } from "./permit.js";
import type { Frame } from "./run.js";

export interface ProtectOptions {
  /** In place of the gate's own. */
  onDeny?: OnDeny | undefined;
  /** The tools or agents that cannot be guarded, and may run unchecked, on the record. */
  unguarded?: readonly string[] | undefined;
}

/** The root of a run with no policy, and so of a learned policy: whichever agent is on top. */
const ANY_ROOT = "root";

/** @internal */
export function isRefusal(error: unknown): error is AuthorityDenied | AuthorityError {
  return error instanceof AuthorityDenied || error instanceof AuthorityError;
}

/** @internal The defaults that a JSON schema gives an object's members. */
export function defaultsOf(schema: unknown): Record<string, unknown> {
  const { properties = {} } = schema as { properties?: Record<string, { default?: unknown }> };
  const given = Object.entries(properties).filter(([, each]) => each.default !== undefined);
  return Object.fromEntries(given.map(([name, each]) => [name, each.default]));
}

const products = new WeakSet<object>();

/** @internal For an adapter that wraps its target, where a second wrapping would lose a gate. */
export function protectOnce<T extends object>(target: T, wrap: () => T): T {
  if (products.has(target)) throw new TypeError("this is already protected: protect the original");
  const product = wrap();
  products.add(product);
  return product;
}

/** @internal A gate, with the options of one `protect`. */
export class Kit {
  readonly throws: boolean;
  readonly unguarded: readonly string[];

  constructor(
    readonly gate: Gate,
    private readonly adapter: { module: string; hook: string },
    options: ProtectOptions,
    ...further: string[]
  ) {
    if (!(gate instanceof Gate)) throw new TypeError("protect(target, gate) needs a Gate");
    only(options, ["onDeny", "unguarded", ...further]);
    if (typeof options.unguarded === "string") throw new TypeError("`unguarded` is a list");
    this.throws = checkedOnDeny(options.onDeny ?? gate.onDeny) === "throw";
    this.unguarded = [...new Set(options.unguarded)].sort();
  }

  /** Refuses to go on unless `unguarded` accepts each name. */
  cannotGuard(found: [name: string, why: string][]): void {
    const refused = found.filter(([name]) => !this.unguarded.includes(name));
    if (refused.length === 0) return;
    const listed = refused.map(([name, why]) => `${JSON.stringify(name)} (${why})`).join("; ");
    const option = `unguarded: ${JSON.stringify(refused.map(([name]) => name))}`;
    const advice = `To let that run unchecked, on the record, pass { ${option} }`;
    throw new TypeError(`subgrant cannot guard ${listed}. ${advice}.`);
  }

  // Tool calls

  async admit(
    guard: Guard | undefined,
    tool: string,
    args: unknown,
    { signal, ...options }: AdmitOptions & { signal?: AbortSignal | undefined },
  ): Promise<Permit> {
    await this.#flagUnguarded(guard);
    const permit = await admit(guard, tool, args, { ...options, wrapper: this.adapter });
    // A check can wait on a person for longer than the framework waits for the call.
    if (permit.allowed && signal?.aborted) {
      await permit.end({ state: "abandoned" });
      throw signal.reason;
    }
    return permit;
  }

  /** Runs one of an agent's own hooks as that agent. */
  actingAs<T>(guard: Guard | undefined, hook: () => T): T {
    return guard === this.gate.current ? hook() : this.gate.actingAs(guard, hook);
  }

  /** Runs an allowed body as the work of `guard`, so that an agent it starts is a sub-agent. */
  running<T>(permit: Permit, guard: Guard | undefined, body: () => T): Promise<Awaited<T>> {
    const frame = this.busy(guard);
    return running(permit, () => completing(frame.started, () => this.gate.within(frame, body)));
  }

  busy(guard: Guard | undefined): Frame & { started: Guard[] } {
    return { run: this.gate.currentRun, guard, started: [] };
  }

  /**
   * For a framework that asks, before a call, whether to pause for a person. A denial is kept in
   * `denied` for the call itself, and an allow re-enters at no second charge.
   */
  async holds(
    admitting: Promise<Permit>,
    denied: Map<string, Permit>,
    callId: string,
  ): Promise<boolean> {
    const permit = await admitting;
    if (permit.allowed) await permit.pause();
    else if (!permit.approvalId) denied.set(callId, permit);
    return permit.approvalId !== null;
  }

  mayHold(tool: string): boolean {
    return this.gate.currentRun?.names?.asking.includes(tool) ?? false;
  }

  /** For a framework that swallows a tool's error: notes a refusal that should stop the run. */
  refused<E extends Error>(error: E): E {
    const run = this.gate.currentRun;
    if (this.throws && run) run.halt ??= error;
    return error;
  }

  /** As `refused`, for a call that was denied. */
  denied(permit: Permit): AuthorityDenied {
    return this.refused(denial(permit));
  }

  /** Throws that refusal. Unless `final`, it is left for an outer agent or the run to throw again. */
  stopIfHalted(final: boolean): void {
    const run = this.gate.currentRun;
    const halt = run?.halt;
    if (!halt) return;
    if (final && this.isOnTop) run.halt = undefined;
    throw halt;
  }

  /** Whether no agent is waiting for the code here to return. */
  get isOnTop(): boolean {
    const frame = this.gate.frame;
    return !frame?.started && frame?.guard === frame?.run?.root;
  }

  // Hand-offs

  /** A new child of `parent`, or the live one of this `callId`. Throws `AuthorityError`. */
  async spawn(parent: Guard | undefined, agent: string, options?: HandoffOptions): Promise<Guard> {
    await this.#flagUnguarded(parent);
    return sender(parent, agent).handoff(this.policyName(agent), options);
  }

  transfer(from: Guard | undefined, agent: string, callId: string): Promise<Guard> {
    return sender(from, agent).transfer(this.policyName(agent), { callId });
  }

  /** Runs `body` as `child`, and flags the child if no guarded agent takes it up. */
  delegate<T>(child: Guard, body: () => T): Promise<Awaited<T>> {
    const frame: Frame = { run: this.gate.currentRun, guard: child };
    return completing([child], async () => {
      try {
        return await this.gate.within(frame, body);
      } finally {
        if (!frame.reported) await this.flagSilent(child, child.agentId);
      }
    });
  }

  flagSilent(guard: Guard, agent: string): Promise<void> {
    return record(guard.ask((it) => it.flag("silent_child", [agent])));
  }

  // Identity

  /**
   * The guard of an agent that starts here: the current one where that is the agent's own, and
   * else a hand-off from it. `nested` says that the agent is known not to be on top.
   */
  async start(
    name: string | undefined,
    callId?: string,
    nested = false,
  ): Promise<Guard | undefined> {
    const frame = this.gate.frame;
    // With no run to halt, the agent must not start at all.
    if (!frame?.guard) return this.throws ? sender(undefined, name ?? "unnamed") : undefined;
    const { guard, run, started } = frame;
    await this.#flagUnguarded(guard);
    if (!started) {
      const takesAny = !run?.names || guard.agentId === ANY_ROOT;
      if (name && guard === run?.root && !nested && takesAny && !run.names?.agents.includes(name)) {
        run.table.set(`top ${name}`, guard.agentId);
      }
      if (name === undefined || this.policyName(name) === guard.agentId) {
        frame.reported = true;
        return guard;
      }
    }
    const child = await this.spawn(guard, name ?? "unnamed", { callId });
    started?.push(child);
    return child;
  }

  /** The policy's name for an agent: the root's, for the one that started on top. */
  policyName(agent: string): string {
    return (this.gate.currentRun?.table.get(`top ${agent}`) as string | undefined) ?? agent;
  }

  /** Whether the policy knows this name as an agent's, and not as a tool's. */
  namesAgent(tool: string): boolean {
    const names = this.gate.currentRun?.names;
    return !!names && names.agents.includes(tool) && !names.tools.includes(tool);
  }

  /** Whether a transfer from `guard` to `agent` would be a hand-back. */
  async isAbove(agent: string, guard: Guard): Promise<boolean> {
    const lineage = await unlessDown(guard.ask((it) => it.lineage()));
    return lineage?.includes(this.policyName(agent)) ?? false;
  }

  /** The live guard that a transfer gave `agent`, from the ledger. It throws rather than guess. */
  async reclaim(agent: string, callId: string): Promise<Guard | undefined> {
    const root = this.gate.currentRun?.root;
    const refusal = `${JSON.stringify(agent)} cannot act`;
    try {
      const [node, another] = (await root?.ask((it) => it.handedOff(agent, callId))) ?? [];
      if (another === undefined) return node === undefined ? undefined : await root?.at(node);
    } catch (error) {
      if (!(error instanceof StoreError)) throw error;
      throw new AuthorityError(`${refusal}: the ledger is unavailable.`, "store_unavailable");
    }
    throw new AuthorityError(
      `${refusal}: it is unclear which hand-off this continues.`,
      "no_authority",
    );
  }

  async #flagUnguarded(guard: Guard | undefined): Promise<void> {
    const table = this.gate.currentRun?.table;
    const key = `unguarded ${guard?.nodeId} ${this.unguarded}`;
    if (!guard || this.unguarded.length === 0 || table?.has(key)) return;
    const flagging = guard.ask((it) => it.flag("unguarded", this.unguarded));
    await record(flagging.then(() => table?.set(key, true)));
  }
}

/** @internal Leaves a failing store for the call that follows to deny. */
export async function unlessDown<T>(reading: Promise<T>): Promise<T | undefined> {
  try {
    return await reading;
  } catch (error) {
    if (error instanceof StoreError) return undefined;
    throw error;
  }
}
