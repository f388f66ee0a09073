/**
 * What the SDK drops between an MCP server and its tools: a result's `isError` and
 * `structuredContent`, and a tool's annotations. They are noted as they leave the server.
 */

import type { Agent, FunctionTool, MCPServer } from "@openai/agents-core";
import { wrapOnce } from "../extend.js";
import { areBlocks, ownValue } from "../results.js";

type Method = (this: MCPServer, ...args: unknown[]) => Promise<unknown>;
type Listed = { name: string; annotations?: unknown };

/** Each whole result, by what the SDK gives in its place: the content, or its only block. */
const results = new WeakMap<object, object>();
const listings = new WeakMap<MCPServer, Listed[]>();

export function watchServer(server: MCPServer): void {
  watch(server, "callTool", (content) => noteResult({ content }));
  watch(server, "callToolResult", noteResult);
  watch(server, "listTools", (tools) => listings.set(server, tools as Listed[]));
}

function watch(server: MCPServer, method: string, note: (answer: unknown) => void): void {
  if (!(method in server) || !Object.isExtensible(server)) return;
  wrapOnce<Method>(server, method, (original) => {
    return async function (...args) {
      const answer = await original.apply(this, args);
      note(answer);
      return answer;
    };
  });
}

function noteResult(result: unknown): void {
  const { content, structuredContent, isError } = Object(result);
  if (!Array.isArray(content) || results.has(content)) return;
  // `callTool` gives only the content, with the rest as hidden members of that list.
  const whole = {
    content,
    structuredContent: structuredContent ?? Object(content).structuredContent,
    isError: isError ?? Object(content).isError,
  };
  results.set(content, whole);
  if (content.length === 1) results.set(Object(content[0]), whole);
}

/** The value in a function tool's output, which for an MCP tool is the server's result. */
export function outputValue(tool: FunctionTool, output: unknown): unknown {
  const whole = results.get(Object(output));
  // Every MCP tool has an extractor. The blocks of a server that was not watched may be an error.
  if (!whole && tool.customDataExtractor && areBlocks(output)) return undefined;
  return ownValue(whole ?? output);
}

export function annotationsOf(tool: FunctionTool, agent: Agent | undefined): unknown {
  const listed = agent?.mcpServers.flatMap((server) => listings.get(server) ?? []);
  // The SDK puts `_` for each character that a function's name may not have.
  return listed?.find(({ name }) => name.replace(/[^a-zA-Z0-9]/g, "_") === tool.name)?.annotations;
}
