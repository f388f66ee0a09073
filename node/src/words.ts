/** Finding a person's own words in an agent's input. */

/** The kinds of part that a person types. A file is another kind, even where it holds text. */
const TYPED = ["text", "input_text"];

/** @internal The text of a message's `content`: a string, or a list of parts. */
export function typedIn(content: unknown): string {
  if (!Array.isArray(content)) return typeof content === "string" ? content : "";
  const typed = content.filter((part) => TYPED.includes(part?.type));
  return typed.flatMap(({ text }) => (typeof text === "string" ? text : [])).join("\n");
}

/** @internal The text of each message with the user's role, or of an input that is only text. */
export function saidIn(input: unknown): string[] {
  if (!Array.isArray(input)) return typeof input === "string" ? [input] : [];
  return input.filter((each) => each?.role === "user").map(({ content }) => typedIn(content));
}

/**
 * @internal What a person gave as the reason for refusing a call, unless it repeats one of the
 * call's `args`. "Do not write to eve@example.org" must not vouch for that address.
 */
export function reasonFor(reason: unknown, args: unknown): string[] {
  if (typeof reason !== "string") return [];
  const lower = reason.toLowerCase();
  const repeats = (value: unknown): boolean => {
    if (typeof value === "object") return Object.values(value ?? {}).some(repeats);
    // A shorter one stands inside other words by chance.
    return `${value}`.length > 3 && lower.includes(`${value}`.toLowerCase());
  };
  return repeats(args) ? [] : [reason];
}
