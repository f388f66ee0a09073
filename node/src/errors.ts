import type { Decision, Json, ReasonCode } from "./types.js";

/** A hand-off or a revocation was refused. Its message is fit to show to a model. */
export class AuthorityError extends Error {
  override readonly name = "AuthorityError";

  constructor(
    message: string,
    readonly code: ReasonCode,
    readonly detail: Readonly<Record<string, Json>> = {},
  ) {
    super(message);
  }
}

/** A call was denied where a denial throws. */
export class AuthorityDenied extends Error {
  override readonly name = "AuthorityDenied";

  constructor(
    readonly decision: Decision,
    message: string = decision.message,
  ) {
    super(message);
  }
}

/** A policy was refused. The message names each fault and its place. */
export class PolicyError extends Error {
  override readonly name = "PolicyError";
}

/** The ledger cannot be read or written, or does not verify. */
export class StoreError extends Error {
  override readonly name = "StoreError";

  constructor(
    message: string,
    readonly code: "exists" | "not_found" | "invalid" | "unavailable",
  ) {
    super(message);
  }
}

/** A chain of tokens was refused. `code` is the draft's name for it, such as `expired`. */
export class TokenError extends Error {
  override readonly name = "TokenError";

  constructor(
    message: string,
    readonly code: string,
  ) {
    super(message);
  }
}

/** @internal Writes an entry that decides nothing. Throwing would make a finished body look failed. */
export async function record(writing: Promise<unknown>): Promise<void> {
  try {
    await writing;
  } catch (error) {
    if (!(error instanceof StoreError || error instanceof AuthorityError)) throw error;
    warn(`an entry was not recorded: ${error.message}`);
  }
}

/** @internal */
export function warn(message: string): void {
  process.emitWarning(message, "SubgrantWarning");
}

/** @internal */
export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : "it threw something that is not an Error";
}

/** @internal The name of an error's class. Its text, or a name that reads like text, may hold anything. */
export function classOf(error: unknown): string {
  const names = error instanceof Error ? [error.name, error.constructor?.name] : [];
  return names.find((name) => typeof name === "string" && /^[\w$]{1,64}$/.test(name)) ?? "Error";
}
