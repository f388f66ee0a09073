/**
 * The copies of a framework that this process has loaded.
 *
 * A framework that ships both kinds of module is two sets of classes: one for `import`, and one for
 * `require`. So each file in `adapters` is built twice, and only hands over the copy that it loads.
 * The adapter itself is in its framework's folder. That is built once and imports only types, so
 * that the copies share one state.
 */

/** @internal */
export class Copies<Library> {
  readonly #loaded: Library[] = [];

  constructor(
    /** The name of its file in `adapters`. */
    private readonly adapter: string,
    /** A module of the framework that is loaded wherever one of its agents exists. */
    private readonly module: string,
  ) {}

  add(library: Library): void {
    this.#loaded.push(library);
  }

  /** Includes the CommonJS copy once anything has required it, such as a dependency of the app. */
  all(): readonly Library[] {
    if (require.resolve(this.module) in require.cache) require(`./adapters/${this.adapter}.js`);
    return this.#loaded;
  }

  /** Throws unless `isOwner` picks one of them, since a process-wide hook reaches no other. */
  needOwner(isOwner: (library: Library) => boolean): void {
    if (this.all().some(isOwner)) return;
    throw new TypeError(
      `this comes from another copy of ${this.module} than subgrant loaded. Keep one version of ` +
        "it, load subgrant by `import` if it is loaded so, and mark both as external in a bundler.",
    );
  }
}
