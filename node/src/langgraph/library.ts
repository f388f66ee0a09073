/** What the adapter uses of LangGraph and LangChain, as each kind of module has it. */

import type { coerceMessageLikeToMessage, ToolMessage } from "@langchain/core/messages";
import type { RunnableToolLike } from "@langchain/core/runnables";
import type { StructuredTool } from "@langchain/core/tools";
import type { toJsonSchema } from "@langchain/core/utils/json_schema";
import type * as langgraph from "@langchain/langgraph";
import type { ToolNode } from "@langchain/langgraph/prebuilt";
import type { Pregel } from "@langchain/langgraph/pregel";
import type { RemoteGraph } from "@langchain/langgraph/remote";
import { Copies } from "../copies.js";

export interface Library {
  coerceMessageLikeToMessage: typeof coerceMessageLikeToMessage;
  langgraph: typeof langgraph;
  Pregel: typeof Pregel;
  RemoteGraph: typeof RemoteGraph;
  RunnableToolLike: typeof RunnableToolLike;
  StructuredTool: typeof StructuredTool;
  ToolMessage: typeof ToolMessage;
  ToolNode: typeof ToolNode;
  toJsonSchema: typeof toJsonSchema;
}

export const copies = new Copies<Library>("langgraph", "@langchain/langgraph/pregel");
