/** The caller's values as JSON text, made without running any code that they control. */

import { types } from "node:util";
import { parse } from "./json.js";

/** Stands for what cannot be rebuilt. The engine reads any number out of its range as opaque. */
const OPAQUE = "1e+300";
const MOST_DEPTH = 64;
/** Bounds the work on a value that holds one list many times over. */
const MOST_ITEMS = 1_000_000;

const { getOwnPropertyDescriptor, getOwnPropertyNames, getPrototypeOf } = Object;
const { isProxy, isDate } = types;
const hrefOf = getOwnPropertyDescriptor(URL.prototype, "href")?.get;
const sourceOf = (code: unknown) => Function.prototype.toString.call(code);

let itemsLeft = 0;

/** `value` as JSON. `undefined` is `null`, and what JSON cannot hold exactly is opaque. */
export function snapshot(value: unknown): string {
  itemsLeft = MOST_ITEMS;
  return write(value, []);
}

/** A copy of the value that a snapshot was made of. It throws if any of that was opaque. */
export function restore<T>(json: string): T {
  return parse(json, (value) => {
    if (value === Number(OPAQUE)) throw new TypeError("an argument is not a plain value");
    return value;
  });
}

/** Undefined for a string with a lone surrogate. */
function quote(text: string): string | undefined {
  // Most strings are short and need no escape, which a loop finds sooner than a built-in is called.
  let at = text.length > 48 ? -2 : text.length - 1;
  for (; at >= 0; at--) {
    const code = text.charCodeAt(at);
    if (code < 0x20 || code > 0x7e || code === 0x22 || code === 0x5c) break;
  }
  if (at === -1) return `"${text}"`;
  return text.isWellFormed() ? JSON.stringify(text) : undefined;
}

function write(value: unknown, holders: object[]): string {
  switch (typeof value) {
    case "string":
      return quote(value) ?? OPAQUE;
    case "bigint":
      return value >= -(2n ** 63n) && value < 2n ** 64n ? `${value}` : OPAQUE;
    case "number":
      // A larger one may be another integer, rounded.
      return value >= Number.MIN_SAFE_INTEGER && value <= Number.MAX_SAFE_INTEGER
        ? `${value}`
        : OPAQUE;
    case "boolean":
      return `${value}`;
    case "undefined":
      return "null";
    case "object": {
      if (value === null) return "null";
      if (isProxy(value) || holders.length >= MOST_DEPTH || holders.includes(value)) return OPAQUE;
      holders.push(value);
      const json = composite(value, holders);
      holders.pop();
      return json ?? OPAQUE;
    }
    default:
      return OPAQUE;
  }
}

function composite(value: object, holders: object[]): string | undefined {
  const prototype = getPrototypeOf(value);
  if (Array.isArray(value)) {
    return belongsTo(Array, prototype) ? list(value, holders) : undefined;
  }
  if (prototype === null || belongsTo(Object, prototype)) return mapping(value, holders);
  // An own member could show the tool another value than the one that a rule saw.
  if (getOwnPropertyNames(value).length > 0) return undefined;
  try {
    if (prototype === URL.prototype) return quote(hrefOf?.call(value));
    if (isDate(value) && belongsTo(Date, prototype)) {
      return quote(Date.prototype.toISOString.call(value));
    }
  } catch {
    // An invalid date, or an object that only borrows the prototype.
  }
  return undefined;
}

/** Whether it is this built-in's own prototype, in any realm: a test runner's sandbox has its own. */
function belongsTo(builtIn: { prototype: unknown }, prototype: object | null): boolean {
  if (prototype === builtIn.prototype) return true;
  if (prototype === null || isProxy(prototype)) return false;
  const maker = getOwnPropertyDescriptor(prototype, "constructor")?.value;
  return (
    typeof maker === "function" &&
    sourceOf(maker) === sourceOf(builtIn) &&
    getOwnPropertyDescriptor(maker, "prototype")?.value === prototype
  );
}

function spend(items: number): boolean {
  if (items > itemsLeft) return false;
  itemsLeft -= items;
  return true;
}

/** A data member's value. A getter gives a symbol, which is opaque. */
function member(holder: object, key: string | number): unknown {
  const found = getOwnPropertyDescriptor(holder, key);
  return found === undefined || "value" in found ? found?.value : Symbol.iterator;
}

function list(items: unknown[], holders: object[]): string | undefined {
  if (!spend(items.length)) return undefined;
  let json = "[";
  for (let at = 0; at < items.length; at++) {
    json += (at ? "," : "") + write(member(items, at), holders);
  }
  return `${json}]`;
}

/** How a member starts, as the first or as a later one. Names repeat, and fewer pieces join sooner. */
const heads = new Map<string, [first: string, later: string]>();

function headsOf(key: string): [first: string, later: string] | undefined {
  const quoted = quote(key);
  if (quoted === undefined) return undefined;
  const both: [string, string] = [["{", quoted, ":"].join(""), [",", quoted, ":"].join("")];
  if (heads.size >= 1024) heads.clear();
  if (key.length <= 64) heads.set(key, both);
  return both;
}

function mapping(members: object, holders: object[]): string | undefined {
  const keys = getOwnPropertyNames(members);
  if (!spend(keys.length)) return undefined;
  let json = "";
  for (const key of keys) {
    const value = member(members, key);
    if (value === undefined) continue;
    const head = heads.get(key) ?? headsOf(key);
    if (head === undefined) return undefined;
    json = json ? json + head[1] : head[0];
    json += write(value, holders);
  }
  return json ? `${json}}` : "{}";
}
