/** Authority across services that share no store, as chains of signed delegation tokens. */

import { Authority, type AuthorityInit, authorityHandle } from "./authority.js";
import type { Gate } from "./gate.js";
import { Guard } from "./guard.js";
import { type PrivateKey, type PublicKey, publicJson, publicList, signing } from "./keys.js";
import { HANDLE, type Handle, later, type Made, now, only, pathOf, Site } from "./native.js";
import type { Run, RunFacts } from "./run.js";
import { fetchStatus } from "./status.js";
import type { Json, Path } from "./types.js";

export { TokenError } from "./errors.js";
export { SigningKey, VerifyingKey } from "./keys.js";

/** What a new token says, beside its authority. */
export interface Terms {
  /** The service that may accept it. */
  audience?: string | undefined;
  /** The public key of whoever is to present or narrow it. */
  holder?: PublicKey | undefined;
  /** Its lifetime in seconds. */
  ttl?: number | undefined;
  /** Its share of each budget. */
  budgets?: Readonly<Record<string, number>> | undefined;
  agent?: string | undefined;
  /** Writes `EdDSA` as the algorithm's name, for older JOSE libraries. */
  eddsa?: boolean | undefined;
}

export interface MintTerms extends Terms {
  audience: string;
  principal?: string | undefined;
  /** Where the run's `statusList` is served. */
  statusUrl?: string | undefined;
}

/** What a proof is made for. The sender and the receiver each describe the same request. */
export type BoundRequest =
  | { kind: "http"; method: string; url: string | URL; nonce?: string | undefined }
  | { kind: "call" | "mcp"; method: string; params: unknown };

/** A chain, and the proof that its holder made one request. Send it as JSON. */
export interface Presentation {
  v: 1;
  chain: string[];
  proof: string;
}

/** A chain that was valid when it was verified. It is no authorization, and decides no call. */
export interface ValidChain {
  readonly chain: Chain;
  readonly agent: string;
  readonly principal: string;
  readonly authority: Authority;
  readonly expires: Date;
  readonly profile: "01" | "02";
  /** The checks that need a request, and so were not made. */
  readonly unchecked: readonly string[];
}

export interface VerifierOptions {
  /** The name that this service answers to. */
  audience?: string | undefined;
  /** This service's public key, for the tokens that it is to hold. */
  ownKey?: PublicKey | undefined;
  profile?: "01" | "02" | undefined;
  /** Accepts a token that names no holder. */
  bearer?: boolean | undefined;
  /** Keeps the runs of `accept`. */
  store?: Path | undefined;
  /** The prefixes under which status lists may be fetched. */
  statusUrls?: readonly string[] | undefined;
  /** Replaces the HTTP GET. */
  fetchStatus?: ((url: string) => string | PromiseLike<string>) | undefined;
}

const TERMS = ["audience", "holder", "ttl", "budgets", "agent", "eddsa"];

function termsJson(terms: Terms, names: string[]): object {
  only(terms, names);
  return { ...terms, holder: terms.holder === undefined ? undefined : publicJson(terms.holder) };
}

/** Signs a token for what `guard` holds, and debits the run a share of each budget. */
export async function mint(guard: Guard, key: PrivateKey, terms: MintTerms): Promise<Chain> {
  const { handle, helpers } = signing(key);
  const fields = termsJson(terms, [...TERMS, "principal", "statusUrl"]);
  return new Chain(await guard.site.later("mint", fields, [guard[HANDLE], handle], helpers));
}

/** The signed list of a run's revocations, good for `ttl` seconds, to be served at `url`. */
export async function statusList(
  source: Guard | { gate: Gate; run: string },
  key: PrivateKey,
  url: string,
  options: { ttl?: number | undefined } = {},
): Promise<string> {
  only(options, ["ttl"]);
  const { handle, helpers } = signing(key);
  const guard = source instanceof Guard ? source : await storedRoot(source.gate, source.run);
  return guard.site.later("statusList", { url, ...options }, [guard[HANDLE], handle], helpers);
}

async function storedRoot(gate: Gate, name: string): Promise<Guard> {
  return Guard.of(await later("storedRun", { name }, [gate[HANDLE]]), new Site(false));
}

/** Delegation tokens, root first. Nothing has checked them. */
export class Chain {
  readonly tokens: readonly string[];

  constructor(tokens: Chain | readonly string[]) {
    this.tokens =
      tokens instanceof Chain ? tokens.tokens : Object.freeze(now<string[]>("chain", { tokens }));
  }

  /** This chain and one more token, which holds the meet of the last one and `request`. */
  async narrow(
    key: PrivateKey,
    request: Authority | AuthorityInit,
    terms: Terms = {},
  ): Promise<Chain> {
    const { handle, helpers } = signing(key);
    const fields = { ...termsJson(terms, TERMS), tokens: this.tokens };
    return new Chain(await later("narrow", fields, [handle, authorityHandle(request)], helpers));
  }

  /** The chain with a proof, good for this one request. */
  async present(key: PrivateKey, request: BoundRequest): Promise<Presentation> {
    const { handle, helpers } = signing(key);
    return later("present", { ...request, tokens: this.tokens }, [handle], helpers);
  }

  /** Each token's parts. It verifies nothing. */
  inspect(): { header: Record<string, Json>; claims: Record<string, Json>; hash: string }[] {
    return now("inspect", { tokens: this.tokens });
  }

  toJSON(): readonly string[] {
    return this.tokens;
  }
}

/** One service's trust: the root keys that it believes. Every refusal is a `TokenError`. */
export class Verifier {
  readonly #handle: Handle;
  readonly #helpers: { status: (url: string) => Promise<string> };

  constructor(trusted: PublicKey | readonly PublicKey[], options: VerifierOptions = {}) {
    only(options, [
      "audience",
      "ownKey",
      "profile",
      "bearer",
      "store",
      "statusUrls",
      "fetchStatus",
    ]);
    const { ownKey, store, fetchStatus: fetch = fetchStatus, ...plain } = options;
    const keys = { trusted: publicList(trusted), ownKey: ownKey && publicJson(ownKey) };
    this.#handle = now<Made<object>>("verifier", {
      ...plain,
      ...keys,
      store: pathOf(store),
    }).handle;
    this.#helpers = { status: async (url) => fetch(url) };
  }

  /** Checks a chain alone. That authorizes nothing: anyone may hold a copy. */
  async verify(
    tokens: Chain | readonly string[],
    options: { now?: Date | undefined } = {},
  ): Promise<ValidChain> {
    only(options, ["now"]);
    const chain = new Chain(tokens);
    const fields = { tokens: chain.tokens, now: options.now?.getTime() };
    const valid = await later<ValidChain>("verifyChain", fields, [this.#handle], this.#helpers);
    const authority = Authority.fromJSON(valid.authority);
    return { ...valid, chain, authority, expires: new Date(valid.expires) };
  }

  /** Checks what `Chain.present` made for `request`, and gives the guard for its calls. */
  async accept(presented: unknown, request: BoundRequest): Promise<Guard> {
    const fields = { ...request, presented };
    return Guard.of(await later("accept", fields, [this.#handle], this.#helpers), new Site(false));
  }

  /** As `accept`, as a run of `gate` that holds no more than the token or the policy's root. */
  async open(gate: Gate, presented: unknown, request: BoundRequest): Promise<Run> {
    const [fields, handle] = [{ ...request, presented }, gate[HANDLE]];
    const facts = gate.site.later<RunFacts>(
      "receive",
      fields,
      [this.#handle, handle],
      this.#helpers,
    );
    const run = gate.runOf(await facts);
    run.fromToken = true;
    return run;
  }
}
