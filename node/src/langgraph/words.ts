/** What the user said in the input of the graph that the app started. */

import type { BaseMessage, BaseMessageLike } from "@langchain/core/messages";
import { reasonFor, typedIn } from "../words.js";
import type { Loop } from "./graphs.js";
import type { Library } from "./library.js";

/** The ids of the latest messages that a graph's own nodes and tools wrote in the user's role. */
const writtenByGraphs = new Set<string>();
const MOST_IDS = 100_000;

/** What `interrupt` was given, as far as LangChain's own pauses go. */
interface Question {
  type?: string;
  args?: unknown;
  actionRequests?: { args: unknown }[];
}

/** The user's part in one run of a graph. Make it before the graph takes its first step. */
export class Input {
  readonly said: string[];
  /** The messages with the user's role that the graph was given, or had in its thread. */
  readonly #given: BaseMessage[];

  constructor(
    private readonly library: Library,
    private readonly loop: Loop,
    isAgent: (name: string) => boolean,
  ) {
    const { input } = loop;
    const command = library.langgraph.isCommand(input) ? input : undefined;
    const update = Array.isArray(command?.update) && Object.fromEntries(command.update);
    const state = command ? update || command.update : input;
    const isList = typeof state === "string" || Array.isArray(state);
    const messages = this.#humanIn(isList ? state : Object(state).messages);
    // An app that keeps the history itself gives back what summarisers, tools and agents added to it.
    const own = messages.filter(({ id, name, additional_kwargs }) => {
      const isWritten = id !== undefined && writtenByGraphs.has(id);
      return !isWritten && !additional_kwargs.lc_source && !(name && isAgent(name));
    });
    this.said = [
      ...own.map(({ content }) => typedIn(content)),
      ...answersIn(command?.resume, loop),
    ];
    this.#given = [...messages, ...this.#inState()];
  }

  /** Takes note of what the graph has added in the user's role, so that no later input passes it off. */
  noteWritten(): void {
    const given = new Set(this.#given.map(({ content }) => typedIn(content)));
    for (const { id, content } of this.#inState()) {
      if (id !== undefined && !given.has(typedIn(content))) writtenByGraphs.add(id);
    }
    for (const oldest of writtenByGraphs) {
      if (writtenByGraphs.size <= MOST_IDS) break;
      writtenByGraphs.delete(oldest);
    }
  }

  /** What the graph has answered: its last message, and its structured response. */
  answer(): unknown[] {
    const last = [this.#channel("messages")].flat().at(-1);
    const text = Object(last).type === "human" ? "" : typedIn(Object(last).content);
    return [text, this.#channel("structuredResponse")];
  }

  #inState(): BaseMessage[] {
    return this.#humanIn(this.#channel("messages"));
  }

  #channel(name: string): unknown {
    const channel = this.loop.channels[name];
    return channel?.isAvailable() ? channel.get() : undefined;
  }

  /** Reads one message or a list of them, as LangGraph's own reducer does. */
  #humanIn(messages: unknown): BaseMessage[] {
    return [messages ?? []].flat().flatMap((each) => {
      try {
        const message = this.library.coerceMessageLikeToMessage(each as BaseMessageLike);
        const isUsers = message.type === "human" || Object(message).role === "user";
        return isUsers ? [message] : [];
      } catch {
        // A graph may keep anything under `messages`.
        return [];
      }
    });
  }
}

/** A person's answers to the pauses that `resume` ends. */
function answersIn(resume: unknown, loop: Loop): string[] {
  if (resume == null) return [];
  const pauses = loop.checkpointPendingWrites
    .filter(([, channel]) => channel === "__interrupt__")
    .flatMap(([, , written]) => written as { id: string; value: unknown });
  const isById = pauses.some(({ id }) => Object.hasOwn(Object(resume), id));
  const questions: Question[] = pauses.map(({ value }) => Object(value));
  // A tool that runs on the client pauses too, and what resumes it is that tool's output.
  const mayBeOutput = ({ type }: Question) => type === "tool";
  if (isById) {
    return pauses.flatMap(({ id, value }) =>
      mayBeOutput(Object(value)) ? [] : answerTo([Object(value)], Object(resume)[id]),
    );
  }
  return questions.length === 0 || questions.some(mayBeOutput) ? [] : answerTo(questions, resume);
}

/** An answer is text, or the decisions that `humanInTheLoopMiddleware` takes. */
function answerTo(questions: Question[], answer: unknown): string[] {
  if (typeof answer === "string") return [answer];
  const args = questions.map((it) => it.actionRequests?.map(({ args }) => args) ?? it.args);
  return [Object(answer).decisions ?? answer].flat().flatMap((decision) => {
    const { type, message } = Object(decision);
    if (type === "reject") return reasonFor(message, args);
    return type === "respond" && typeof message === "string" ? [message] : [];
  });
}
