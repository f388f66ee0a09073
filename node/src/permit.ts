import { record } from "./errors.js";
import { camel, type Handle, type Made, now, Site } from "./native.js";
import type { Approval, Decision } from "./types.js";

/** @internal */
export type PermitFacts = Made<{ decision: Decision; message: string | null }>;

/** The answer to `Guard.admit`, and the way to record how the tool's body ends. */
export class Permit {
  /** Whether the body may run. */
  readonly allowed: boolean;
  readonly decision: Decision;
  /** The approval that a held call awaits. */
  readonly approvalId: string | null;
  /** For a denial, what to give the model as the tool's failed result. Otherwise it is empty. */
  readonly message: string;
  readonly #site: Site;
  readonly #handle: Handle;
  #ended: boolean;

  private constructor(site: unknown, made: unknown) {
    const { decision, message, handle } = made as PermitFacts;
    this.allowed = decision.allowed;
    this.decision = decision;
    this.approvalId = decision.approvalId;
    this.message = message ?? "";
    this.#site = site as Site;
    this.#handle = handle;
    this.#ended = !decision.allowed;
  }

  /** @internal */
  static of(site: Site, facts: PermitFacts): Permit {
    return new Permit(site, facts);
  }

  /** @internal The denial of a call that no ledger can be asked about. */
  static refused(tool: string, why: string): Permit {
    return new Permit(new Site(false), now("refuse", { tool: `${tool}`.toWellFormed(), why }));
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
    if (!this.#ended) await record(this.#site.call("pause", {}, this.#handle));
  }

  /** @internal Only the first end is recorded. */
  async end(outcome: { state: string; error?: string }): Promise<void> {
    if (this.#ended) return;
    this.#ended = true;
    await record(this.#site.call("finish", outcome, this.#handle));
  }

  /** @internal */
  async approval(): Promise<Approval | undefined> {
    const held = this.approvalId && (await this.#site.call<object>("heldAs", {}, this.#handle));
    return held ? camel(held) : undefined;
  }

  /** @internal */
  answer(approved: boolean, by: string): Promise<void> {
    return this.#site.call("answerHeld", { approved, by }, this.#handle);
  }
}
