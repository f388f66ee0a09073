/** Whoever is acting at one place in a program. That is decided in Rust, and only carried here. */

import type * as native from "./addon.js";
import { record } from "./errors.js";
import type { Guard } from "./guard.js";
import { addon, HANDLE, later, now } from "./native.js";
import type { Permit } from "./permit.js";
import type { Run } from "./run.js";

/** One entry into a run, with the errors that its stops stand for. */
interface Entry {
  readonly run: Run;
  readonly stops: Error[];
}

/** @internal */
export class Actor {
  static readonly NOBODY = new Actor(addon.Actor.nobody(), undefined, undefined);

  private constructor(
    readonly handle: native.Actor,
    /** Kept, so that `gate.current` is one object for as long as it is one agent. */
    readonly guard: Guard | undefined,
    private readonly entry: Entry | undefined,
  ) {}

  /** The app's code at the top of a run. */
  static entering(run: Run): Actor {
    return new Actor(addon.Actor.entering(run.root[HANDLE]), run.root, { run, stops: [] });
  }

  get run(): Run | undefined {
    return this.entry?.run;
  }

  actingAs(guard: Guard | undefined): Actor {
    const handle = now(() => this.handle.actingAs(guard?.[HANDLE]));
    return new Actor(handle, guard ?? undefined, this.entry);
  }

  /** Makes a call that may wait for the store. */
  ask<T>(call: (handle: native.Actor) => native.Reply<T>): Promise<T> {
    const guard = this.guard ?? this.run?.root;
    return guard ? guard.ask(() => call(this.handle)) : later(() => call(this.handle));
  }

  /** Wraps an actor that was made from this one. */
  derived(handle: native.Actor): Actor {
    const found = handle.guard();
    const guard = found ? (this.guard ?? this.run?.root)?.beside(found) : undefined;
    return new Actor(handle, guard, this.entry);
  }

  /** Who the body of a call that this actor made runs as. */
  bodyOf(permit: Permit): Actor {
    return new Actor(permit.body(), this.guard, this.entry);
  }

  /** Ends this agent's part. A store that fails is a warning, since the work is done. */
  end(): Promise<void> {
    return record(this.ask((handle) => handle.end()));
  }

  /** Stops this conversation. The first stop stands. */
  stop(error: Error): void {
    if (!this.entry || this.stopped) return;
    this.handle.stop(error.message, this.entry.stops.push(error) - 1);
  }

  get stopped(): Error | undefined {
    return this.#error(this.handle.stopped());
  }

  /** As `stopped`, for an agent whose work is over. The top agent also clears the stop. */
  takeStop(): Error | undefined {
    return this.#error(this.handle.takeStop());
  }

  /** Leaves the run that `entering` entered. Gives a stop that nothing has thrown. */
  async leave(): Promise<Error | undefined> {
    const stop = this.#error(this.handle.leave());
    await this.ask((handle) => handle.recordLateOutcomes());
    return stop;
  }

  #error(number: number | null): Error | undefined {
    return number === null ? undefined : this.entry?.stops[number];
  }
}
