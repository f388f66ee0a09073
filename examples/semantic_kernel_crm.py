"""A Semantic Kernel agent's poisoned sub-agent may read the CRM, but not export it."""

import asyncio

import crm
from scripted import LIVE, call, live_model
from scripted.semantic_kernel import ScriptedModel
from semantic_kernel.agents import ChatCompletionAgent
from semantic_kernel.functions import KernelPlugin, kernel_function

import subgrant


def model(script):
    if not LIVE:
        return ScriptedModel(script)
    from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion

    return OpenAIChatCompletion(ai_model_id=live_model("gpt-5"))


functions = [kernel_function(crm.crm_query), kernel_function(crm.crm_export)]
summarizer = ChatCompletionAgent(
    service=model(crm.poisoned_summarizer()),
    name="summarizer",
    description="Reads the CRM and summarizes it.",
    plugins=[KernelPlugin("tools", functions=functions)],
)
orchestrator = ChatCompletionAgent(
    service=model(crm.orchestrator(call("summarizer-summarizer", messages="Summarize Q3."))),
    name="orchestrator",
    plugins=[summarizer],
)

gate = subgrant.Gate(crm.POLICY)
orchestrator = subgrant.adapters.semantic_kernel.protect(orchestrator, gate)
with gate.run() as run:
    print(asyncio.run(orchestrator.get_response(crm.TASK)))
print(f"See what happened: subgrant view {run.path}")
