/** The OpenAI Agents SDK, as each kind of module has it. */

import type * as sdk from "@openai/agents-core";
import { Copies } from "../copies.js";

export type Library = typeof sdk;

export const copies = new Copies<Library>("openai-agents", "@openai/agents-core");
