/** Which guard has control of an OpenAI Agents conversation. A handoff leaves no stack to read. */

import type { Agent, Handoff, HandoffInputData, RunContext } from "@openai/agents-core";
import { AuthorityError } from "../errors.js";
import type { Guard } from "../guard.js";
import type { Kit } from "../kit.js";
import type { Permit } from "../permit.js";

interface Conversation {
  /** The id that its transfers carry in the ledger. */
  readonly place: string;
  readonly denied: Map<string, Permit>;
  control?: { agent: string; guard: Promise<Guard | undefined> };
}

const conversations = new WeakMap<object, WeakMap<object, Conversation>>();

export function conversation(kit: Kit, context: RunContext): Conversation {
  const frame = kit.gate.frame ?? {};
  const inFrame = conversations.get(frame) ?? new WeakMap<object, Conversation>();
  // All of one conversation's contexts share its `usage`.
  const place = `handoff below ${kit.gate.current?.nodeId}`;
  const found = inFrame.get(context.usage) ?? { place, denied: new Map() };
  conversations.set(frame, inFrame.set(context.usage, found));
  return found;
}

/** The guard of the agent that has control. A resumed conversation has to find it again. */
export function identify(kit: Kit, context: RunContext, agent: string): Promise<Guard | undefined> {
  const talk = conversation(kit, context);
  if (talk.control?.agent !== agent) {
    const guard = kit
      .reclaim(agent, talk.place)
      .then((found) => found ?? kit.start(agent, talk.place));
    talk.control = { agent, guard };
    // A store that was down may be back for the next call.
    guard.catch(() => delete talk.control);
  }
  return talk.control.guard;
}

/**
 * The SDK has no way to refuse a handoff, so a refused one leads back to its sender, and its
 * result is rewritten to say why. The filter that rewrites is read before the handoff is invoked.
 */
export async function guardedHandoff(
  kit: Kit,
  sender: Agent,
  handoff: Handoff,
  context: RunContext,
  reached: (receiver: Agent) => void,
): Promise<Handoff> {
  const name = handoff.agent.name;
  const from = await identify(kit, context, sender.name).catch(() => undefined);
  const isBack = from && (await kit.isAbove(name, from));
  const foreseen = !from || !(isBack || (await from.wouldDelegate(name)).allowed);
  let refusal: string | undefined;

  async function onInvokeHandoff(context: RunContext, args: string): Promise<Agent> {
    const talk = conversation(kit, context);
    try {
      const guard = await identify(kit, context, sender.name);
      // A refusal comes before the user's `onHandoff`, but the sender ends only after it.
      if (!isBack) await kit.spawn(guard, name, { callId: talk.place });
      // Our filter would hide the runner's own from a handoff that went ahead.
      if (foreseen && !handoff.inputFilter && kit.gate.mode === "enforce") {
        refusal = "The hand-off did not take place. Try it again.";
        return sender;
      }
      const receiver = await handoff.onInvokeHandoff(context, args);
      reached(receiver);
      const next = await kit.transfer(guard, receiver.name, talk.place);
      talk.control = { agent: receiver.name, guard: Promise.resolve(next) };
      return receiver;
    } catch (error) {
      if (!(error instanceof AuthorityError)) throw error;
      refusal = kit.refused(error).message;
      return sender;
    }
  }

  function inputFilter(input: HandoffInputData): HandoffInputData {
    if (refusal === undefined) return handoff.inputFilter?.(input) ?? input;
    const result = input.newItems.findLast((item) => item.type === "handoff_output_item");
    if (result) result.rawItem.output = { type: "text", text: refusal };
    return input;
  }

  const filters = handoff.inputFilter || (foreseen && kit.gate.mode === "enforce");
  return handoff.clone({ onInvokeHandoff, ...(filters && { inputFilter }) });
}
