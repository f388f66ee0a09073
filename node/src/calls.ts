/** What surrounds a tool's body and a hand-off, in `Gate` and in every adapter. */

import type { Wrapper } from "./addon.js";
import { AuthorityDenied, AuthorityError, record } from "./errors.js";
import type { AdmitOptions, Guard } from "./guard.js";
import { Permit } from "./permit.js";
import { snapshot } from "./snapshot.js";

const NO_RUN = "it was made outside `gate.run(...)`, or lost track of which agent made it";
const CHANGED = "its arguments changed while it was being checked";

/** `AdmitOptions`, with the code that made the check, for the ledger. */
export type Admission = AdmitOptions & { wrapper: Wrapper };

/** Decides a call whose body is about to get `args`. With no guard it is a denial. */
export async function admit(
  guard: Guard | undefined,
  tool: string,
  args: unknown,
  options: Admission,
  checked = snapshot(args),
): Promise<Permit> {
  if (!guard) return Permit.refused(tool, NO_RUN);
  const permit = await guard.admitSnapshot(tool, checked, options);
  // Other code ran while the check was awaited.
  if (!permit.allowed || snapshot(args) === checked) return permit;
  await permit.end({ state: "abandoned" });
  return Permit.refused(tool, CHANGED);
}

/** For the instant before a body starts, since other code also runs while `admit` returns. */
export function refuseChanged(tool: string, args: unknown, checked: string): void {
  if (snapshot(args) !== checked) throw denial(Permit.refused(tool, CHANGED));
}

export function denial(permit: Permit): AuthorityDenied {
  return new AuthorityDenied(permit.decision, permit.message);
}

/** Runs an allowed body and records how it ends. A denial throws before the body starts. */
export async function running<T>(permit: Permit, body: () => T): Promise<Awaited<T>> {
  if (!permit.allowed) throw denial(permit);
  try {
    const result = await body();
    await (isStream(result) ? permit.end({ state: "deferred" }) : permit.finish());
    return result;
  } catch (error) {
    await (isPause(error) ? permit.pause() : permit.fail(error));
    throw error;
  }
}

/** As `running`, for a body that streams. Each step is taken inside `scope`. A hand-off has no permit. */
export async function* streaming<T>(
  permit: Permit | undefined,
  body: () => AsyncIterable<T>,
  scope: <R>(step: () => R) => R,
): AsyncGenerator<T, unknown> {
  if (permit?.allowed === false) throw denial(permit);
  let items: AsyncIterator<T> | undefined;
  try {
    const source = scope(() => body()[Symbol.asyncIterator]());
    for (items = source; ; ) {
      const step = await scope(() => source.next());
      if (step.done) {
        await permit?.finish();
        return step.value;
      }
      yield step.value;
    }
  } catch (error) {
    await permit?.fail(error);
    throw error;
  } finally {
    await permit?.end({ state: "abandoned" });
    await scope(() => items?.return?.());
  }
}

export function isStream(value: unknown): value is AsyncIterable<unknown> {
  return typeof (value as AsyncIterable<unknown>)?.[Symbol.asyncIterator] === "function";
}

export function isStreamer(body: unknown): boolean {
  return Object.prototype.toString.call(body) === "[object AsyncGeneratorFunction]";
}

/** By name, since hand-written graph nodes use `gate.tool` without importing an adapter. */
export function isPause(error: unknown): boolean {
  return error instanceof Error && /^(Graph|Node)Interrupt$|^GraphDrained$/.test(error.name);
}

/** The guard that a hand-off comes from, which must be known. */
export function sender(guard: Guard | undefined, agent: string): Guard {
  if (guard) return guard;
  const message = `The hand-off to ${JSON.stringify(agent)} was refused: ${NO_RUN}.`;
  throw new AuthorityError(message, "no_authority");
}

/** Runs `body`, then completes `children`. Paused ones stay live, to be found again. */
export async function completing<T>(children: Guard[], body: () => T): Promise<Awaited<T>> {
  let paused = false;
  try {
    return await body();
  } catch (error) {
    paused = isPause(error);
    throw error;
  } finally {
    for (const child of paused ? [] : children) await record(child.complete());
  }
}
