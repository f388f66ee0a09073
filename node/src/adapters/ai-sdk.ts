/** `subgrant/ai-sdk`. The SDK is an ES module alone, so `import` and `require` give one copy. */

export { type Options, protect } from "../ai-sdk/protect.js";
