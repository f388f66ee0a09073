/** `subgrant/langgraph`: hands the adapter this kind of module's copy of LangGraph. */

import { coerceMessageLikeToMessage, ToolMessage } from "@langchain/core/messages";
import { RunnableToolLike } from "@langchain/core/runnables";
import { StructuredTool } from "@langchain/core/tools";
import { toJsonSchema } from "@langchain/core/utils/json_schema";
import * as langgraph from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { Pregel } from "@langchain/langgraph/pregel";
import { RemoteGraph } from "@langchain/langgraph/remote";
import { copies } from "../langgraph/library.js";

export { protect } from "../langgraph/protect.js";

copies.add({
  coerceMessageLikeToMessage,
  langgraph,
  Pregel,
  RemoteGraph,
  RunnableToolLike,
  StructuredTool,
  ToolMessage,
  ToolNode,
  toJsonSchema,
});
