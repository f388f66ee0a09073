import { Actor } from "./actor.js";
import type * as native from "./addon.js";
import { within } from "./frames.js";
import type { Gate } from "./gate.js";
import { Guard, type Hooks } from "./guard.js";
import { Hearing } from "./hearing.js";
import { parse } from "./json.js";
import { camel } from "./native.js";
import type { Approval } from "./types.js";

/** One tree of agents with one ledger, and an operator's powers over it. */
export class Run {
  readonly id: string;
  /** The agent that the run started as. */
  readonly root: Guard;
  /** The ledger's file, if the store keeps one. */
  readonly path: string | null;
  /** @internal Whether a token bounds it. */
  declare fromToken: boolean | undefined;
  readonly #handle: native.Run;
  readonly #gate: Gate;

  private constructor(handle: native.Run, hooks: Hooks, gate: Gate) {
    this.root = Guard.of(handle.root(), hooks);
    this.id = this.root.chainId;
    this.path = handle.path;
    this.#handle = handle;
    this.#gate = gate;
  }

  /** @internal */
  static of(handle: native.Run, hooks: Hooks, gate: Gate): Run {
    return new Run(handle, hooks, gate);
  }

  /** Calls `body` with this as the current run, and its root as the current agent. */
  async enter<T>(body: (run: Run) => T): Promise<Awaited<T>> {
    const actor = Actor.entering(this);
    try {
      return await within(this.#gate, { actor }, () => body(this));
    } finally {
      const stop = await actor.leave();
      // biome-ignore lint/correctness/noUnsafeFinally: frameworks wrap or swallow what a hook throws
      if (stop) throw stop;
    }
  }

  /**
   * Records what the user said, so that a value in it passes `from: [user]`. Give it only a person's
   * own words. Adapters do this for the top agent's input.
   */
  async told(text: string): Promise<void> {
    if (typeof text !== "string") throw new TypeError("run.told takes the user's words, as text");
    await this.root.ask(() => this.#handle.told(text));
  }

  /** The held calls that await an answer, oldest first. */
  async approvals(): Promise<Approval[]> {
    return parse<object[]>(await this.root.ask(() => this.#handle.approvals())).map(
      camel<Approval>,
    );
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
    Hearing.forget(this.#gate, this);
  }
}
