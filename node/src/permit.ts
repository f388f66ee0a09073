import type * as native from "./addon.js";
import { classOf, record } from "./errors.js";
import { parse } from "./json.js";
import { type Clock, camel, decisionOf, later, now } from "./native.js";
import { resultText } from "./results.js";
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
  static of(handle: native.Permit, clock?: Clock): Permit {
    return new Permit(handle, clock);
  }

  /** Records that the body returned. A store that fails is a warning, since the body has run. */
  finish(): Promise<void>;
  /** The same, with what it gave back, whose fields may vouch for values. None of its text is kept. */
  finish(options: { result?: unknown }): Promise<void>;
  finish(options?: { result?: unknown }): Promise<void> {
    const result = this.read(() => options?.result);
    return this.end("returned", undefined, result);
  }

  /** @internal The result that `find` gives, as `end` takes it. It is asked only if the run reads it. */
  read(find: () => unknown): native.JsonText | undefined {
    if (this.#ended || !this.#handle.wantsResult) return undefined;
    try {
      const result = find();
      return result === undefined ? undefined : resultText(result);
    } catch {
      // The body has run. A result that cannot be read only vouches for nothing.
      return undefined;
    }
  }

  /** Records that the body failed. Only the name of the error's class is kept, or a string as it is. */
  fail(error: unknown): Promise<void> {
    return this.end("raised", (typeof error === "string" && error) || classOf(error));
  }

  /** Records that the call was paused. With the same `callId` it re-enters at no second charge. */
  async pause(): Promise<void> {
    if (!this.#ended) await record(later(() => this.#handle.pause(), this.#clock));
  }

  /** @internal Only the first end is recorded. */
  async end(state: string, errorClass?: string, result?: native.JsonText): Promise<void> {
    if (this.#ended) return;
    this.#ended = true;
    const end = () =>
      result === undefined ? this.#handle.end(state, errorClass) : this.#handle.finishWith(result);
    await record(later(end, this.#clock));
  }

  /** @internal Who the tool's body runs as. */
  body(): native.Actor {
    return this.#handle.body();
  }

  /** @internal */
  async approval(): Promise<Approval | undefined> {
    if (!this.approvalId) return undefined;
    const held = parse<object | null>(await later(() => this.#handle.approval(), this.#clock));
    return held ? camel(held) : undefined;
  }

  /** @internal */
  answer(approved: boolean, by: string): Promise<void> {
    return later(() => this.#handle.answer(approved, by), this.#clock);
  }
}
