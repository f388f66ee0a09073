import type * as native from "./addon.js";
import { parse } from "./json.js";
import { addon, decisionOf, HANDLE, now, only } from "./native.js";
import { snapshot } from "./snapshot.js";
import type { CallOptions, Decision, Json } from "./types.js";

/** A scope's `args`, `ask` and `ask_unless`, written as in a policy file. */
export type Rules = Readonly<Record<string, unknown>> | null;

/** A list of scopes, a mapping from scopes to their rules, or a mix. */
export type Scopes =
  readonly (string | Readonly<Record<string, Rules>>)[] | Readonly<Record<string, Rules>>;

/** A bound on one member of a call's context. A number is its maximum. */
export type Ceiling =
  | number
  | "none"
  | "internal"
  | "any"
  | {
      max?: number;
      min?: number;
      prefix?: string;
      one_of?: readonly Json[];
      not_one_of?: readonly Json[];
    };

/** What one agent of a policy file asks for. */
export interface AuthorityInit {
  scopes?: Scopes | undefined;
  /** Held for sub-agents, and not for the holder's own use. */
  handsDown?: Scopes | undefined;
  /** Limits on each call, such as `{ rows: 5000, egress: "none" }`. */
  ceilings?: Readonly<Record<string, Ceiling>> | undefined;
  /** Totals over the holder and all below it, such as `{ spend: 50, calls: 200 }`. */
  budgets?: Readonly<Record<string, number>> | undefined;
  /** Seconds, or a time such as `"15m"`. */
  ttl?: number | string | undefined;
}

/** What an agent may do: scopes, the rules on their arguments, ceilings, budgets and a lifetime. */
export class Authority {
  /** @internal */
  readonly [HANDLE]: native.Authority;

  constructor(init?: AuthorityInit);
  /** @internal */
  constructor(init: undefined, made: native.Authority);
  constructor(init: AuthorityInit = {}, made?: native.Authority) {
    // Read as a request, one from another copy of the package would lose its limits.
    if ("meet" in init) throw new TypeError("expected an Authority of this copy of subgrant");
    only(init, ["scopes", "handsDown", "ceilings", "budgets", "ttl"]);
    const { scopes, handsDown, ceilings, budgets, ttl } = init;
    const request = { scopes, hands_down: handsDown, ceilings, budgets, ttl };
    this[HANDLE] = made ?? now(() => new addon.Authority(snapshot(request)));
  }

  // Getters, so that a spread copy holds nothing, and not the scopes without their limits.
  get scopes(): readonly string[] {
    return this[HANDLE].scopes;
  }

  get handsDown(): readonly string[] {
    return this[HANDLE].handsDown;
  }

  /** The lifetime in seconds, if there is a limit. */
  get ttl(): number | null {
    return this[HANDLE].ttl;
  }

  /** Reads the JSON form that ledgers hold, which `toJSON` writes. */
  static fromJSON(wire: unknown): Authority {
    return new Authority(
      undefined,
      now(() => addon.Authority.fromWire(snapshot(wire))),
    );
  }

  /** What a child gets when it asks the holder of this for `request`. */
  meet(request: Authority | AuthorityInit): Authority {
    return new Authority(undefined, this[HANDLE].meet(authorityHandle(request)));
  }

  /** Whether this holds no more than `other`, which it may equal. */
  isNarrowerThan(other: Authority | AuthorityInit): boolean {
    return this[HANDLE].isNarrowerThan(authorityHandle(other));
  }

  /** Whether the holder may use `scope`. */
  coversScope(scope: string): boolean {
    return now(() => this[HANDLE].coversScope(scope));
  }

  /** Judges one call with no run: nothing is recorded, and no time or budget has been used. */
  permits(scope: string, options?: CallOptions): Decision {
    return decisionOf(now(() => this[HANDLE].permits(...callOf(scope, options))));
  }

  toJSON(): Record<string, Json> {
    return parse(now(() => this[HANDLE].toWire()));
  }

  toString(): string {
    return this[HANDLE].describe();
  }
}

/** @internal */
export function authorityHandle(authority: Authority | AuthorityInit): native.Authority {
  return (authority instanceof Authority ? authority : new Authority(authority))[HANDLE];
}

const CALL_OPTIONS = ["context", "args", "tool", "metered"];

/** @internal */
export function callOf(scope: string, options: CallOptions = {}): native.Call {
  only(options, CALL_OPTIONS);
  const { context, args, tool, metered } = options;
  return [
    scope,
    context === undefined ? undefined : snapshot(context),
    args === undefined ? undefined : snapshot(args),
    tool,
    metered,
  ];
}
