import type * as native from "./addon.js";
import { Guard, type Hooks } from "./guard.js";
import { camel } from "./native.js";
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
type Within = <T>(frame: Frame, body: () => T) => T;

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
  readonly #handle: native.Run;
  readonly #within: Within;
  #table: Map<string, unknown> | undefined;
  #names: native.Names | null | undefined;

  private constructor(handle: native.Run, hooks: Hooks, within: Within) {
    this.root = Guard.of(handle.root(), hooks);
    this.id = this.root.chainId;
    this.path = handle.path;
    this.#handle = handle;
    this.#within = within;
  }

  /** @internal */
  static of(handle: native.Run, hooks: Hooks, within: Within): Run {
    return new Run(handle, hooks, within);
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
    return JSON.parse(await this.root.ask(() => this.#handle.approvals())).map(camel<Approval>);
  }

  /** Lets the held call through once, when it is next made. */
  async approve(approvalId: string, { by }: { by: string }): Promise<void> {
    await this.root.ask(() => this.#handle.approve(approvalId, by));
  }

  /** Refuses the held call. */
  async reject(approvalId: string, { by }: { by: string }): Promise<void> {
    await this.root.ask(() => this.#handle.reject(approvalId, by));
  }

  /** The last entry's hash. Kept out of the store's reach, it exposes any later rewrite. */
  head(): Promise<string> {
    return this.root.ask(() => this.#handle.head());
  }

  /** Seals the run for good. */
  async close(): Promise<void> {
    await this.root.ask(() => this.#handle.close());
  }

  /** @internal What adapters remember between one hook and the next. */
  get table(): Map<string, unknown> {
    this.#table ??= new Map();
    return this.#table;
  }

  /** @internal The names in the policy that the run pinned. Null if it has none. */
  get names(): native.Names | null {
    this.#names ??= this.#handle.names();
    return this.#names;
  }
}
