import type * as native from "./addon.js";
import { record } from "./errors.js";
import { addon, type Clock, camel, decisionOf, later, now } from "./native.js";
import type { Approval, Decision } from "./types.js";

/** The answer to `Guard.admit`, and the way to record how the tool's body ends. */
export class Permit {
  /** Whether the body may run. */
  readonly allowed: boolean;
  readonly decision: Decision;
  /** The approval that a held call awaits. */
  readonly approvalId: string | null;
  /** For a denial, what to give the model as the tool's failed result. Otherwise it is empty. */
  readonly message: string;
  readonly #handle: native.Permit;
  readonly #clock: Clock | undefined;
  #ended: boolean;

  private constructor(handle: native.Permit, clock?: Clock) {
    this.decision = decisionOf(now(() => handle.verdict()));
    this.allowed = this.decision.allowed;
    this.approvalId = this.decision.approvalId;
    this.message = this.allowed ? "" : (handle.message() ?? "");
    this.#handle = handle;
    this.#clock = clock;
    this.#ended = !this.allowed;
  }

  /** @internal */
  static of(handle: native.Permit, clock: Clock | undefined): Permit {
    return new Permit(handle, clock);
  }

  /** @internal The denial of a call that no ledger can be asked about. */
  static refused(tool: string, why: string): Permit {
    return new Permit(addon.Permit.refused(`${tool}`, why));
  }

  /** Records that the body returned. A store that fails is a warning, since the body has run. */
  finish(): Promise<void> {
    return this.end({ state: "returned" });
  }

  /** Records that the body failed. Only the error's `name` is kept, or a string as it is. */
  fail(error: unknown): Promise<void> {
    const code = error instanceof Error ? error.name : error;
    return this.end({ state: "raised", error: (typeof code === "string" && code) || "Error" });
  }

  /** Records that the call was paused. With the same `callId` it re-enters at no second charge. */
  async pause(): Promise<void> {
    if (!this.#ended) await record(later(() => this.#handle.pause(), this.#clock));
  }

  /** @internal Only the first end is recorded. */
  async end(outcome: { state: string; error?: string }): Promise<void> {
    if (this.#ended) return;
    this.#ended = true;
    await record(later(() => this.#handle.end(outcome.state, outcome.error), this.#clock));
  }

  /** @internal */
  async approval(): Promise<Approval | undefined> {
    if (!this.approvalId) return undefined;
    const held = JSON.parse(await later(() => this.#handle.approval(), this.#clock));
    return held ? camel(held) : undefined;
  }

  /** @internal */
  answer(approved: boolean, by: string): Promise<void> {
    return later(() => this.#handle.answer(approved, by), this.#clock);
  }
}
