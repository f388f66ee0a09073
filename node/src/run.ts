import { Guard, type GuardFacts, type Hooks } from "./guard.js";
import { camel, HANDLE, now, type Site } from "./native.js";
import type { Approval } from "./types.js";

/** @internal Who is acting. With no guard the identity is unknown, and calls are denied. */
export interface Frame {
  readonly run: Run | undefined;
  readonly guard: Guard | undefined;
  /** Set inside an agent's tool, where any agent that starts is a sub-agent. It lists those. */
  readonly started?: Guard[];
  /** Whether a guarded agent has taken up this frame's guard. */
  reported?: boolean;
}

/** @internal */
export type RunFacts = GuardFacts & { path: string | null; policyChanged: boolean };

/** @internal */
type Within = <T>(frame: Frame, body: () => T) => T;

/** @internal */
type Names = Record<"agents" | "tools" | "asking", string[]>;

/** One tree of agents with one ledger, and an operator's powers over it. */
export class Run {
  readonly id: string;
  /** The agent that the run started as. */
  readonly root: Guard;
  /** The ledger's file, if the store keeps one. */
  readonly path: string | null;
  /** @internal A refusal that should stop the run, which a hook could not throw where it stood. */
  declare halt: Error | undefined;
  /** @internal Whether a token bounds it. */
  declare fromToken: boolean | undefined;
  readonly #within: Within;
  #table: Map<string, unknown> | undefined;
  #names: Names | null | undefined;

  private constructor(root: Guard, path: string | null, within: unknown) {
    this.id = root.chainId;
    this.root = root;
    this.path = path;
    this.#within = within as Within;
  }

  /** @internal */
  static of(facts: RunFacts, site: Site, hooks: Hooks, within: Within): Run {
    return new Run(Guard.of(facts, site, hooks), facts.path, within);
  }

  /** Calls `body` with this as the current run, and its root as the current agent. */
  async enter<T>(body: (run: Run) => T): Promise<Awaited<T>> {
    try {
      const result = await this.#within({ run: this, guard: this.root }, () => body(this));
      if (this.halt) throw this.halt;
      return result;
    } catch (error) {
      // Frameworks wrap what a hook throws.
      throw this.halt ?? error;
    } finally {
      this.halt = undefined;
    }
  }

  /** The held calls that await an answer, oldest first. */
  async approvals(): Promise<Approval[]> {
    return (await this.root.ask<object[]>("approvals")).map(camel<Approval>);
  }

  /** Lets the held call through once, when it is next made. */
  async approve(approvalId: string, { by }: { by: string }): Promise<void> {
    await this.root.ask("approve", { id: approvalId, by });
  }

  /** Refuses the held call. */
  async reject(approvalId: string, { by }: { by: string }): Promise<void> {
    await this.root.ask("reject", { id: approvalId, by });
  }

  /** The last entry's hash. Kept out of the store's reach, it exposes any later rewrite. */
  head(): Promise<string> {
    return this.root.ask("head");
  }

  /** Seals the run for good. */
  async close(): Promise<void> {
    await this.root.ask("close");
  }

  /** @internal What adapters remember between one hook and the next. */
  get table(): Map<string, unknown> {
    this.#table ??= new Map();
    return this.#table;
  }

  /** @internal The names in the policy that the run pinned. Null if it has none. */
  get names(): Names | null {
    this.#names ??= now<Names | null>("pinned", {}, this.root[HANDLE]);
    return this.#names;
  }
}
