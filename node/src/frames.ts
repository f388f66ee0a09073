/** Carries each gate's actor through the app's async code. */

import { AsyncLocalStorage } from "node:async_hooks";
import { Actor } from "./actor.js";
import type { Gate } from "./gate.js";
import type { Turn } from "./turn.js";

/** @internal Who is acting for one gate, inside one block of code. */
export interface Frame {
  readonly actor: Actor;
  /** The innermost agent that an adapter has started. */
  readonly turn?: Turn | undefined;
  /** In the body of a `gate.tool`, the actor that an agent which nobody protected starts under. */
  readonly body?: Actor | undefined;
  /** In a tool's body, the agents that it has started. They end with the call, if not before. */
  readonly started?: Turn[] | undefined;
}

const NOBODY: Frame = { actor: Actor.NOBODY };

/** One for all gates, since on Node 20 each `AsyncLocalStorage` slows every promise for good. */
const storage = new AsyncLocalStorage<ReadonlyMap<Gate, Frame>>();

/** @internal */
export function frameOf(gate: Gate): Frame {
  return storage.getStore()?.get(gate) ?? NOBODY;
}

/** @internal Each gate's frame, the innermost first. */
export function frames(): [Gate, Frame][] {
  return [...(storage.getStore() ?? [])].reverse();
}

/** @internal */
export function within<T>(gate: Gate, frame: Frame, body: () => T): T {
  const changed = new Map(storage.getStore());
  changed.delete(gate);
  return storage.run(changed.set(gate, frame), body);
}
