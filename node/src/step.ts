/** One decided call, from its decision to its result: in `Gate`, and in every adapter. */

import type { Actor } from "./actor.js";
import type { Wrapper } from "./addon.js";
import { AuthorityDenied, type AuthorityError, classOf } from "./errors.js";
import { Body, type Frame, within } from "./frames.js";
import type { Gate } from "./gate.js";
import type { AdmitOptions } from "./guard.js";
import { addon } from "./native.js";
import { Permit } from "./permit.js";
import { ownValue } from "./results.js";
import { snapshot } from "./snapshot.js";

const CHANGED = "its arguments changed while it was being checked";

/** @internal */
export type Refusal = AuthorityDenied | AuthorityError;

/** @internal Takes a tool's own value out of its framework's wrapper. */
export type Unwrap<T> = (result: T) => unknown;

/** @internal Decides a call whose body is about to get `args`, which were `checked`. */
export async function admit(
  actor: Actor,
  tool: string,
  args: unknown,
  options: AdmitOptions & { wrapper: Wrapper; about?: string | undefined },
  checked = snapshot(args),
): Promise<Permit> {
  const permit = actor.guard
    ? await actor.guard.admitSnapshot(tool, checked, options, actor.handle)
    : Permit.of(await actor.ask((nobody) => nobody.admit({ tool, args: checked })));
  // Other code ran while the check was awaited.
  if (!permit.allowed || snapshot(args) === checked) return permit;
  await permit.end("abandoned");
  return Permit.of(addon.Permit.refused(tool, CHANGED));
}

/** @internal For the instant before a body starts, since other code also runs as `admit` returns. */
export function refuseChanged(tool: string, args: unknown, checked: string): void {
  if (snapshot(args) !== checked) throw denial(Permit.of(addon.Permit.refused(tool, CHANGED)));
}

function denial(permit: Permit): AuthorityDenied {
  return new AuthorityDenied(permit.decision, permit.message);
}

/** What was decided: a tool call, a hand-off, or a hand-off's refusal. */
interface Decided {
  permit?: Permit | undefined;
  child?: Actor;
  refusal?: AuthorityError;
}

/** @internal An allowed step ends once: by `returned`, `failed` or `pause`. `run` sees to that. */
export class Step {
  readonly permit: Permit | undefined;
  /** Why the body must not run, in words for the model. */
  readonly refusal: Refusal | undefined;
  readonly #body = new Body();
  readonly #child: Actor | undefined;
  #isOver = false;

  /** `frame` is who the body runs as. */
  constructor(
    private readonly gate: Gate,
    private readonly frame: Frame,
    { permit, child, refusal }: Decided,
  ) {
    this.permit = permit;
    this.refusal = permit?.allowed === false ? denial(permit) : refusal;
    this.#child = child;
  }

  /** Runs the body and records how it ends. A refusal throws before it starts. */
  async run<T>(body: () => T, unwrap?: Unwrap<Awaited<T>>): Promise<Awaited<T>> {
    if (this.refusal) throw this.refusal;
    try {
      const result = await this.#inside(body);
      await (isStream(result) ? this.#end("deferred") : this.returned(result, unwrap));
      return result;
    } catch (error) {
      await (isPause(error) ? this.pause() : this.failed(classOf(error)));
      throw error;
    }
  }

  /**
   * As `run`, for a body that streams. Its consumer never runs as the body. `gather` is shown each
   * item, and gives the result so far.
   */
  async *stream<T>(
    body: () => AsyncIterable<T>,
    gather: (item: T) => unknown = (item) => item,
  ): AsyncGenerator<T, unknown> {
    if (this.refusal) throw this.refusal;
    let items: AsyncIterator<T> | undefined;
    let result: unknown;
    try {
      const source = this.#inside(() => body()[Symbol.asyncIterator]());
      for (items = source; ; ) {
        const next = await this.#inside(() => source.next());
        if (next.done) {
          await this.returned(result);
          return next.value;
        }
        result = gather(next.value);
        yield next.value;
      }
    } catch (error) {
      await this.failed(classOf(error));
      throw error;
    } finally {
      await this.abandon();
      await this.#inside(() => items?.return?.());
    }
  }

  /** Where a tool's result passes on its way to the model. `unwrap` is called only if the run reads it. */
  returned<T>(result: T, unwrap: Unwrap<T> = ownValue): Promise<void> {
    // A sub-agent's answer is a model's text, whatever the tool has made of it.
    const read = this.#body.hasAskedModel ? undefined : this.permit?.read(() => unwrap(result));
    return this.#end("returned", undefined, read);
  }

  /** Records a failure by its class, since an error's text may hold anything. */
  failed(errorClass: string): Promise<void> {
    return this.#end("raised", errorClass);
  }

  /** Records that nobody will see how the body ends. */
  abandon(): Promise<void> {
    return this.#end("abandoned");
  }

  /** Lets the call be admitted again, on a resume or nearer to its body, at no second charge. */
  async pause(): Promise<void> {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#child?.handle.pause();
    await this.permit?.pause();
  }

  #inside<T>(code: () => T): T {
    return within(this.gate, this.frame, code, this.#body);
  }

  async #end(state: string, errorClass?: string, result?: string): Promise<void> {
    if (this.#isOver) return;
    this.#isOver = true;
    for (const turn of this.frame.started ?? []) await turn.end();
    await this.#child?.end();
    await this.permit?.end(state, errorClass, result);
  }
}

/** @internal */
export function isStream(value: unknown): value is AsyncIterable<unknown> {
  return typeof (value as AsyncIterable<unknown>)?.[Symbol.asyncIterator] === "function";
}

/** @internal */
export function isStreamer(body: unknown): boolean {
  return Object.prototype.toString.call(body) === "[object AsyncGeneratorFunction]";
}

/** @internal By name, since hand-written graph nodes use `gate.tool` without importing an adapter. */
export function isPause(error: unknown): boolean {
  return error instanceof Error && /^(Graph|Node)Interrupt$|^GraphDrained$/.test(error.name);
}
