/** What the AI SDK shows of the user's words, and of a tool. */

import { asSchema, type ModelMessage } from "ai";
import type { About } from "../turn.js";
import { reasonFor, saidIn } from "../words.js";

export interface Described {
  description?: unknown;
  inputSchema?: unknown;
  /** Where the SDK's MCP client keeps a tool's annotations. */
  metadata?: { annotations?: unknown };
}

export async function about({ description, inputSchema, metadata }: Described): Promise<About> {
  const schema = await asSchema(inputSchema as never).jsonSchema;
  return { description, schema, annotations: metadata?.annotations };
}

/** What the user said in a call's `prompt` or `messages`. */
export function wordsIn(input: unknown): string[] {
  if (!Array.isArray(input)) return saidIn(input);
  // A summary of the conversation has the user's role, but a model wrote it.
  const messages: ModelMessage[] = input.filter((message) => message?.summary !== true);
  return [...saidIn(messages), ...reasonsIn(messages)];
}

/** What the model wrote, from the event at a generation's end. */
export function answersIn(event: unknown): unknown[] {
  const { steps = [] }: { steps?: { text?: string }[] } = Object(event);
  return steps.map(({ text }) => text);
}

/** The reasons that a person gave with their answers to requests for approval. */
function reasonsIn(messages: ModelMessage[]): string[] {
  const [inputs, asked] = [new Map<string, unknown>(), new Map<string, unknown>()];
  const reasons: string[] = [];
  for (const { content } of messages) {
    for (const part of Array.isArray(content) ? content : []) {
      if (part.type === "tool-call") {
        inputs.set(part.toolCallId, part.input);
      } else if (part.type === "tool-approval-request" && !part.isAutomatic) {
        asked.set(part.approvalId, inputs.get(part.toolCallId));
      } else if (part.type === "tool-approval-response" && asked.get(part.approvalId)) {
        reasons.push(...reasonFor(part.reason, asked.get(part.approvalId)));
      }
    }
  }
  return reasons;
}
