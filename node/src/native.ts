/** Calls the engine: at once, or on another thread where it may wait on a network or a disk. */

import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { AuthorityError, messageOf, PolicyError, StoreError, TokenError } from "./errors.js";
import { snapshot } from "./snapshot.js";
import type { Decision, Path } from "./types.js";

/** Where objects keep their handles. Another copy of the package has another symbol. */
export const HANDLE: unique symbol = Symbol("subgrant handle");

export type Handle = { readonly external: unique symbol };
type Handles = [a?: Handle | undefined, b?: Handle | undefined, c?: Handle | undefined];
export type Made<Facts> = Facts & { handle: Handle };

type Reply = string | [kind: "made" | "error" | "question", json: string, handle: Handle];
type Operation = (json: string, ...rest: [...Handles, callback?: (reply: Reply) => void]) => Reply;

function load(): Record<string, Operation> {
  const platform = `${process.platform}-${process.arch}`;
  const files = [platform, `${platform}-musl`].map((n) => join(__dirname, `../native/${n}.node`));
  let cause: unknown;
  for (const file of files.filter(existsSync)) {
    try {
      const addon = { exports: {} };
      process.dlopen(addon, file);
      return addon.exports;
    } catch (error) {
      cause ??= error;
    }
  }
  const advice = "If a bundler is in use, mark `subgrant` as external";
  throw new Error(`subgrant has no engine that loads on ${platform}. ${advice}.`, { cause });
}

export const operations = load();

/** The value of a reply, with its handle if it has one. An error is thrown. */
export function read<T>(reply: Reply | undefined): T {
  if (typeof reply === "string")
    return reply[0] === "+" ? (allowed(reply) as T) : JSON.parse(reply);
  if (reply === undefined) throw new Error("the engine gave no answer");
  const [kind, json, handle] = reply;
  if (kind === "made") return { ...JSON.parse(json), handle };
  const [name, message, code, detail] = JSON.parse(json);
  if (name === "AuthorityError") throw new AuthorityError(message, code, detail ?? {});
  if (name === "StoreError") throw new StoreError(message, code);
  if (name === "TokenError") throw new TokenError(message, code);
  throw new ({ PolicyError, RangeError, TypeError }[name as string] ?? Error)(message);
}

/** An allowed check is `+` and its call's id, which is quicker than JSON. */
function allowed(reply: string): Decision {
  const callId = reply.slice(1) || null;
  return {
    allowed: true,
    reasons: [],
    message: "allowed",
    callId,
    disposition: null,
    approvalId: null,
  };
}

/** An operation's values: an object to snapshot, or JSON that is already written. */
type Fields = object | string;
const written = (fields: Fields) => (typeof fields === "string" ? fields : snapshot(fields));

/** Runs an operation that touches no store. */
export function now<T>(operation: string, fields: Fields, ...handles: Handles): T {
  return read(operations[operation]?.(written(fields), ...handles));
}

/** The user's code that the engine may call from its thread, such as a signer, by name. */
export type Helpers = Readonly<Record<string, (input: string) => Promise<string>>>;

/** Past this many threads, calls wait their turn. */
const MOST_THREADS = 256;
const waiting: (() => void)[] = [];
let threads = 0;

/** Runs an operation on a thread of its own. Its values are copied before this returns. */
export async function later<T>(
  operation: string,
  fields: Fields,
  [a, b, c]: Handles,
  helpers: Helpers = {},
): Promise<T> {
  const json = written(fields);
  if (threads < MOST_THREADS) threads++;
  else await new Promise<void>((resume) => waiting.push(resume));
  try {
    const reply = await new Promise<Reply>((resolve) => {
      const receive = (reply: Reply) =>
        reply?.[0] === "question" ? void answer(reply as never, helpers) : resolve(reply);
      read(operations[operation]?.(json, a, b, c, receive));
    });
    return read(reply);
  } finally {
    const next = waiting.shift();
    if (next) next();
    else threads--;
  }
}

async function answer([, json, asker]: Exclude<Reply, string>, helpers: Helpers): Promise<void> {
  const [helper, input] = JSON.parse(json);
  try {
    now("reply", { text: await helpers[helper]?.(input) }, asker);
  } catch (error) {
    now("reply", { error: messageOf(error) }, asker);
  }
}

/** How this process reaches the runs of one gate, or one run. */
export class Site {
  constructor(
    /** Whether a call may wait, and so must leave the event loop. */
    readonly waits: boolean,
    readonly helpers: Helpers = {},
    readonly clock?: { handle: Handle; tell: () => number },
  ) {}

  static of(options: { durability?: unknown; clock?: unknown }, helpers: Helpers = {}): Site {
    const tell = options.clock as (() => number) | undefined;
    const clock = tell && { handle: now<Made<object>>("clock", {}).handle, tell };
    const waits = options.durability === "fsync" || Object.keys(helpers).length > 0;
    return new Site(waits, helpers, clock);
  }

  /** The same, for a run whose store has turned out to be across a network, or not. */
  reaching(remote: boolean): Site {
    return remote && !this.waits ? new Site(true, this.helpers, this.clock) : this;
  }

  async call<T>(operation: string, fields: Fields, ...handles: Handles): Promise<T> {
    if (this.waits) return this.later(operation, fields, handles);
    this.#setClock();
    return now(operation, fields, ...handles);
  }

  later<T>(operation: string, fields: Fields, handles: Handles, more?: Helpers): Promise<T> {
    this.#setClock();
    return later(operation, fields, handles, { ...this.helpers, ...more });
  }

  #setClock(): void {
    if (!this.clock) return;
    let seconds = Number.NaN;
    try {
      seconds = this.clock.tell() / 1000;
    } catch {
      // With no time, the engine denies.
    }
    now("setClock", { seconds }, this.clock.handle);
  }
}

export function pathOf(path: Path): string;
export function pathOf(path: Path | undefined): string | undefined;
export function pathOf(path: Path | undefined): string | undefined {
  return path instanceof URL && path.protocol === "file:" ? fileURLToPath(path) : path?.toString();
}

export function hex(bytes: Uint8Array | ArrayBuffer): string {
  return Buffer.from(bytes as Uint8Array).toString("hex");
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
      throw new TypeError(`there is no option ${JSON.stringify(name)}: use ${names.join(", ")}`);
    }
  }
}
