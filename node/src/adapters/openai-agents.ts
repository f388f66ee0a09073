/** `subgrant/openai-agents`: hands the adapter this kind of module's copy of the SDK. */

import * as sdk from "@openai/agents-core";
import { copies } from "../openai-agents/library.js";

export { protect } from "../openai-agents/protect.js";

copies.add(sdk);
