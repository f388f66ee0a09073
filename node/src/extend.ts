/** Attaching to a framework, in ways that fail where a release has moved what they need. */

/** @internal Throws where a name that an adapter needs is gone, which would leave calls unseen. */
export function need(owner: object, where: string, ...names: (string | symbol)[]): void {
  const gone = names.find((name) => !(name in owner));
  if (gone === undefined) return;
  const advice = "Install the version that the adapter's page names, or upgrade subgrant";
  const what = `${where} has no ${JSON.stringify(String(gone))}`;
  throw new Error(`subgrant cannot guard this version: ${what}. ${advice}.`);
}

// biome-ignore lint/suspicious/noExplicitAny: each wrapper states its own method's types
type Method = (this: any, ...args: any[]) => unknown;

const wrappers = new WeakMap<object, Set<string>>();

/** @internal Replaces a method with what `wrap` makes of it, unless that is done already. */
export function wrapOnce<M extends Method>(
  owner: object,
  name: string,
  wrap: (original: M) => M,
): void {
  const wrapped = wrappers.get(owner) ?? new Set();
  if (wrapped.has(name)) return;
  const value = wrap(Reflect.get(owner, name));
  Object.defineProperty(owner, name, { value, writable: true, configurable: true });
  wrappers.set(owner, wrapped.add(name));
}

const products = new WeakSet<object>();

/** @internal For an adapter that wraps its target, where a second wrapping would lose a gate. */
export function protectOnce<T extends object>(target: T, wrap: () => T): T {
  if (products.has(target)) throw new TypeError("this is already protected: protect the original");
  const product = wrap();
  products.add(product);
  return product;
}
