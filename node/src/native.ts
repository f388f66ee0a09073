/** Loads the engine, and turns what it gives and throws into the package's own types. */

import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type * as native from "./addon.js";
import { AuthorityError, messageOf, PolicyError, StoreError, TokenError } from "./errors.js";
import { parse } from "./json.js";
import type { Decision, Path } from "./types.js";

/** Where objects keep their native halves. Another copy of the package has another symbol. */
export const HANDLE: unique symbol = Symbol("subgrant handle");

function load(): native.Addon {
  const platform = `${process.platform}-${process.arch}`;
  const files = [platform, `${platform}-musl`].map((n) => join(__dirname, `../native/${n}.node`));
  let cause: unknown;
  for (const file of files.filter(existsSync)) {
    try {
      const addon = { exports: {} };
      process.dlopen(addon, file);
      return addon.exports as native.Addon;
    } catch (error) {
      cause ??= error;
    }
  }
  const advice = "If a bundler is in use, mark `subgrant` as external";
  throw new Error(`subgrant has no engine that loads on ${platform}. ${advice}.`, { cause });
}

export const addon = load();

/** A name from outside, fit to stand inside a message: invisible characters are escaped. */
export function quoted(name: string): string {
  return addon.quoted(String(name));
}

/** Makes a call that touches no store. */
export function now<T>(call: () => T): T {
  try {
    return call();
  } catch (error) {
    throw translated(error);
  }
}

/** Makes a call that may wait. Its arguments are copied before this returns. */
export async function later<T>(call: () => native.Reply<T>, clock?: Clock): Promise<T> {
  clock?.read();
  try {
    const reply = call();
    return isPending(reply) ? await reply : reply;
  } catch (error) {
    throw translated(error);
  }
}

/** By its shape, since a test runner's sandbox has another `Promise` than the addon. */
function isPending<T>(reply: native.Reply<T>): reply is Promise<T> {
  return typeof reply === "object" && reply !== null && "then" in reply;
}

/** The codes with which napi-rs refuses an argument of the wrong type. */
const WRONG_TYPE = /^InvalidArg$|Expected$/;

/** The error to throw for one that the addon threw. */
export function translated(error: unknown): unknown {
  const { code: status, message: text } = Object(error);
  if (WRONG_TYPE.test(status)) return new TypeError(text);
  if (status !== "Unknown") return error;
  const [name, message, code, detail] = JSON.parse(text);
  if (name === "AuthorityError") return new AuthorityError(message, code, detail ?? {});
  if (name === "StoreError") return new StoreError(message, code);
  if (name === "TokenError") return new TokenError(message, code);
  return new ({ PolicyError, RangeError, TypeError }[name as string] ?? Error)(message);
}

export function decisionOf(verdict: native.Verdict): Decision {
  if (typeof verdict !== "string") {
    return { allowed: false, ...verdict, reasons: parse(verdict.reasons) } as Decision;
  }
  return {
    allowed: true,
    reasons: [],
    message: "allowed",
    callId: verdict || null,
    disposition: null,
    approvalId: null,
  };
}

/** Lets the engine call the user's code, such as a signer, from its thread. */
export function answerer(code: (question: Buffer) => Promise<Uint8Array>): native.Answerer {
  return async (question, answer) => {
    try {
      answer.give(await code(question));
    } catch (error) {
      answer.fail(messageOf(error));
    }
  };
}

/** The user's clock, which is read before each call. */
export class Clock {
  readonly [HANDLE] = new addon.Clock(Number.NaN);

  private constructor(private readonly tell: () => number) {}

  static of(tell: (() => number) | undefined): Clock | undefined {
    return tell ? new Clock(tell) : undefined;
  }

  read(): void {
    let seconds = Number.NaN;
    try {
      seconds = this.tell() / 1000;
    } catch {
      // With no time, the engine denies.
    }
    this[HANDLE].set(seconds);
  }
}

/** The same options, without those that are null: the addon takes only `undefined` for absent. */
export function given(options: object): object {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== null));
}

/** The same bytes, in the one form that the addon takes. */
export function bytesOf(bytes: Uint8Array | ArrayBuffer): Uint8Array {
  return Buffer.from(bytes as Uint8Array);
}

export function pathOf(path: Path): string;
export function pathOf(path: Path | undefined): string | undefined;
export function pathOf(path: Path | undefined): string | undefined {
  return path instanceof URL && path.protocol === "file:" ? fileURLToPath(path) : path?.toString();
}

/** The same members, with names such as `run_id` as `runId`. */
export function camel<T>(members: object): T {
  const rename = (name: string) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
  return Object.fromEntries(Object.entries(members).map(([k, v]) => [rename(k), v])) as T;
}

/** Throws on an option that does not exist, since a misspelt limit would otherwise be no limit. */
export function only(options: object, names: readonly string[]): void {
  for (const name in options) {
    if (!names.includes(name)) {
      throw new TypeError(`there is no option ${quoted(name)}: use ${names.join(", ")}`);
    }
  }
}
