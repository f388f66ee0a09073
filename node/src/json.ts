/** The engine's JSON, in which an integer may have 64 bits. */

/** Each string, and each number. */
const SCALARS = /"[^"\\]*(?:\\.[^"\\]*)*"(\s*:)?|-?\d[\d.e+-]*/g;

/** As `JSON.parse`, but an integer beyond ±(2^53 - 1) is a `BigInt`. `check` sees each value. */
export function parse<T>(json: string, check?: (value: unknown) => unknown): T {
  if (!/\d{16}/.test(json)) return JSON.parse(json, check && ((_, value) => check(value)));
  // A reviver is not given a number's digits. So they travel as text, and all text gets a tag.
  const tagged = json.replace(SCALARS, (scalar, colon) => {
    if (scalar.startsWith('"')) return colon ? scalar : `"s${scalar.slice(1)}`;
    const isWide = /^-?\d+$/.test(scalar) && !Number.isSafeInteger(Number(scalar));
    return isWide ? `"n${scalar}"` : scalar;
  });
  return JSON.parse(tagged, (_, value) => {
    if (typeof value !== "string") return check ? check(value) : value;
    return value.startsWith("n") ? BigInt(value.slice(1)) : value.slice(1);
  });
}
