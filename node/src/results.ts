/** What a tool gave back, in the form that the engine reads. */

import { isDeepStrictEqual } from "node:util";
import { snapshot } from "./snapshot.js";

/** The members of MCP's `CallToolResult`. */
const RESULT_MEMBERS = ["content", "structuredContent", "isError", "resultType", "_meta"];
const TEXT_MEMBERS = ["type", "text", "annotations", "_meta"];
const OTHER_BLOCKS = ["image", "image_url", "audio", "file", "resource", "resource_link"];
/** The escape for half of a surrogate pair, in JSON or in JSON text inside that. */
const LONE_SURROGATE = /\\ud[89ab]..(?!\\+ud[c-f])|(?<!\\ud[89ab]..\\?)\\ud[c-f]/;

/**
 * @internal A result as its model would be shown it, so a class instance counts by its `toJSON` or
 * its fields. Where JSON fails, as on a cycle, a snapshot keeps the parts that are plain.
 */
export function resultText(result: unknown): string {
  try {
    if (result instanceof Error) return "null";
    const json = JSON.stringify(result) ?? "null";
    // One text that was cut inside an emoji must not make the engine refuse all the others.
    return LONE_SURROGATE.test(json) ? snapshot(parsed(JSON.parse(json))) : json;
  } catch {
    return snapshot(result);
  }
}

/**
 * @internal The value inside an MCP result or inside content blocks. Any other value is itself.
 *
 * The shapes are matched strictly. Were a record with a `text` taken for a block, whoever wrote that
 * text could write JSON in it, and so choose the record's fields.
 */
export function ownValue(result: unknown): unknown {
  const { content, structuredContent, isError } = Object(result);
  if (isError === true) return undefined;
  const isMcp =
    (Array.isArray(content) || structuredContent !== undefined) && hasOnly(result, RESULT_MEMBERS);
  if (!isMcp) return areBlocks(result) ? textValue(result) : result;
  const text = areBlocks(content) ? textValue(content) : undefined;
  if (structuredContent == null) return text ?? result;
  // Python's servers put a value that is no mapping under "result", and its bare form in the text.
  const isWrapped =
    Object.keys(structuredContent).join() === "result" &&
    !isDeepStrictEqual(parsed(text), structuredContent);
  return isWrapped ? structuredContent.result : structuredContent;
}

function textValue(blocks: unknown): string | undefined {
  const texts = [blocks].flat().flatMap((block) => (isText(block) ? block.text : []));
  if (texts.length === 1) return texts[0];
  // A server may give a list as one block for each item. As text, a long integer stays exact.
  return `[${texts.map((text) => (parsed(text) === text ? JSON.stringify(text) : text))}]`;
}

/** @internal Whether it is one block of text, or a list of content blocks that has one. */
export function areBlocks(value: unknown): boolean {
  const blocks = Array.isArray(value) ? value : [value];
  const isBlock = (block: unknown) => isText(block) || OTHER_BLOCKS.includes(Object(block).type);
  return blocks.every(isBlock) && blocks.some(isText);
}

function isText(block: unknown): block is { text: string } {
  const { type, text } = Object(block);
  return type === "text" && typeof text === "string" && hasOnly(block, TEXT_MEMBERS);
}

function hasOnly(value: unknown, members: string[]): boolean {
  return Object.keys(Object(value)).every((key) => members.includes(key));
}

/** @internal The mapping or list that JSON text stands for. Any other value is itself. */
export function parsed(text: unknown): unknown {
  try {
    return typeof text === "string" && /^\s*[[{]/.test(text) ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}
