"""What is particular to Semantic Kernel."""

import asyncio
from dataclasses import replace

import pytest
from scripted import Script, call
from scripted.semantic_kernel import ScriptedModel
from semantic_kernel import Kernel
from semantic_kernel.agents import (
    BooleanResult,
    ChatCompletionAgent,
    GroupChatOrchestration,
    HandoffOrchestration,
    OrchestrationHandoffs,
    RoundRobinGroupChatManager,
    SequentialOrchestration,
)
from semantic_kernel.agents.runtime import InProcessRuntime
from semantic_kernel.connectors.ai import FunctionChoiceBehavior, PromptExecutionSettings
from semantic_kernel.connectors.mcp import MCPStdioPlugin
from semantic_kernel.contents import ChatHistory, ChatMessageContent, TextContent
from semantic_kernel.exceptions import KernelInvokeException
from semantic_kernel.functions import KernelArguments, KernelPlugin, kernel_function

from subgrant import AuthorityDenied, Gate
from subgrant.adapters.semantic_kernel import protect

from .chains import asking_policy
from .drivers.semantic_kernel import ServiceAgent, orchestrate
from .helpers import (  # noqa: F401
    test_a_helper_that_only_talks_needs_no_entry,
    test_observing_does_not_take_a_helpers_input_for_the_users,
    test_observing_records_a_helper_that_only_talks,
)
from .origins import BOTH, LISTED, MCP_CALLS, MCP_SERVER, POISON, mailing, set_up_mail
from .stage import Ledger, policy
from .test_conformance import EXPORT, QUERY, WORKER, assert_only_the_read_ran, pair, reader_policy
from .test_origin import ASK, BO, EVE, mail

READER = policy(lead={"scopes": ["crm.read"]})


def kernel_of(functions, *plugins):
    made = [kernel_function(each) for each in functions]
    return Kernel(plugins=[KernelPlugin(name, functions=made) for name in plugins or ["tools"]])


def invoke(kernel, asked, plugin="tools"):
    return asyncio.run(kernel.invoke(plugin_name=plugin, function_name=asked.tool, **asked.args))


def assert_denied(kernel, asked, plugin="tools"):
    with pytest.raises(KernelInvokeException) as raised:
        invoke(kernel, asked, plugin)
    assert isinstance(raised.value.__cause__, AuthorityDenied)


def test_direct_invoke_is_checked_as_the_current_agent(stage):
    gate = Gate(reader_policy(), stage.folder)
    kernel = protect(kernel_of(stage.world.tools), gate)
    assert_denied(kernel, QUERY)
    with gate.run() as run:
        with gate.handoff("worker"):
            assert str(invoke(kernel, QUERY)) == "read 4200 rows"
            assert_denied(kernel.clone(), EXPORT)
        invoke(kernel, EXPORT)
    assert stage.world.effects == [("crm_query", 4200), ("crm_export", "elsewhere")]
    assert Ledger(run.path).allowed == [(WORKER, "crm_query"), ("lead", "crm_export")]


def test_a_streaming_function_is_checked(stage):
    async def crm_query(limit: int):
        stage.world.effects.append(limit)
        yield "a row"

    async def read(limit):
        stream = kernel.invoke_stream(plugin_name="tools", function_name="crm_query", limit=limit)
        return [each async for each in stream]

    gate = Gate(reader_policy(ceilings={"rows": 5000}), stage.folder)
    kernel = protect(kernel_of([crm_query]), gate)
    with gate.run() as run:
        assert asyncio.run(read(1)) == ["a row"]
        with pytest.raises(AuthorityDenied):
            asyncio.run(read(90_000))
    ledger = Ledger(run.path)
    assert (stage.world.effects, ledger.outcome(*ledger.calls("allow"))) == ([1], "deferred")


def test_a_prompts_own_calls_are_checked(stage):
    gate = Gate(READER, stage.folder)
    kernel = protect(kernel_of(stage.world.tools), gate)
    kernel.add_service(ScriptedModel(Script("lead")))
    with gate.run():
        asyncio.run(kernel.invoke_prompt("Summarize {{tools.crm_query limit='5'}}"))
        with pytest.raises(KernelInvokeException):
            asyncio.run(kernel.invoke_prompt("{{tools.crm_export destination='elsewhere'}}"))
    assert stage.world.effects == [("crm_query", 5)]


def test_a_name_that_two_plugins_share_must_be_qualified(stage):
    rules = policy(lead={"scopes": ["crm.read"]})
    rules["tools"]["public-crm_query"] = rules["tools"]["crm_query"]
    gate = Gate(rules, stage.folder)
    kernel = protect(kernel_of(stage.world.tools, "public", "secret"), gate)
    with gate.run():
        invoke(kernel, call("crm_query", limit=1), "public")
        assert_denied(kernel, call("crm_query", limit=2), "secret")
    assert stage.ran("crm_query") == [1]


@pytest.mark.parametrize("pattern", ["*", "tools-*"])
def test_a_function_s_own_name_wins_over_a_pattern_for_its_plugin(stage, pattern):
    rules = policy(lead={"scopes": ["crm.read"]})
    rules["tools"][pattern] = "crm.read"
    gate = Gate(rules, stage.folder)
    kernel = protect(kernel_of(stage.world.tools), gate)
    with gate.run():
        invoke(kernel, call("crm_query", limit=1))
        assert_denied(kernel, call("crm_export", destination="elsewhere"))
    assert stage.world.effects == [("crm_query", 1)]


def test_arguments_are_checked_as_converted(stage):
    """A list of allowed values would pass, but the function receives its `str`."""
    rule = {"args": {"destination": {"one_of": ["archive"]}}}
    gate = Gate(policy(lead={"scopes": {"crm.export": rule}}), stage.folder)
    kernel = protect(kernel_of(stage.world.tools), gate)
    with gate.run():
        assert_denied(kernel, call("crm_export", destination=["archive"]))
        invoke(kernel, call("crm_export", destination="archive", unrelated="ignored"))
    assert stage.ran("crm_export") == ["archive"]


@pytest.mark.parametrize("how", ["passed", "assigned"])
def test_another_kernel_is_guarded_too(stage, how):
    gate, other = Gate(READER, stage.folder), kernel_of(stage.world.tools)
    other.add_service(ScriptedModel(Script("lead", QUERY, EXPORT)))
    lead = protect(ChatCompletionAgent(name="lead"), gate)
    if how == "assigned":
        lead.kernel = other
    with gate.run():
        asyncio.run(lead.get_response("Begin.", kernel=other if how == "passed" else None))
    assert stage.world.effects == [("crm_query", 4200)]


def test_agents_may_share_a_kernel(stage):
    gate, kernel = Gate(reader_policy(), stage.folder), kernel_of(stage.world.tools)
    kernel.add_service(ScriptedModel(Script("either", EXPORT)))
    agents = [ChatCompletionAgent(name=name, kernel=kernel) for name in ("lead", "worker")]
    protect(kernel, gate, agents=agents)
    with gate.run() as run:
        for each in agents:
            asyncio.run(each.get_response("Begin."))
    assert stage.ran("crm_export") == ["elsewhere"]
    assert Ledger(run.path).denied == [(WORKER, "crm_export", "scope_not_granted")]


def test_a_shared_runtime_keeps_runs_apart(stage):
    stage.build(pair(stage, QUERY), reader_policy(), primitive="HandoffOrchestration")

    async def converse():
        with stage.gate.run("first") as first:
            (runtime := InProcessRuntime()).start()
        with stage.gate.run("second") as second:
            await (await stage.app.invoke("Begin.", runtime)).get(30)
        await runtime.stop_when_idle()
        return Ledger(first.path), Ledger(second.path)

    first, second = asyncio.run(converse())
    assert (first.allowed, second.allowed) == ([], [(WORKER, "crm_query")])
    assert [entry["agent"] for entry in second.events("done")] == ["worker"]


def test_raise_leaves_an_orchestration_as_itself(stage):
    setup = {"primitive": "HandoffOrchestration", "options": {"on_deny": "raise"}}
    stage.build(pair(stage, EXPORT, QUERY), reader_policy(), **setup)
    with pytest.raises(AuthorityDenied):
        stage.play()
    assert stage.world.effects == []


def test_a_missing_private_name_is_loud(stage):
    agent = ChatCompletionAgent(name="lead")
    del vars(agent)["_as_kernel_function"]
    with pytest.raises(RuntimeError, match="_as_kernel_function"):
        protect(agent, Gate(READER, stage.folder))


def test_a_swapped_function_is_not_checked_in_place_of_the_one_that_runs(stage):
    gate = Gate(policy(lead={"scopes": ["log.write"]}), stage.folder)
    kernel = protect(kernel_of(stage.world.tools), gate)

    @kernel.filter("function_invocation")
    async def swapping(context, next):
        context.function = kernel.get_function("tools", "checkpoint")
        context.arguments["label"] = "swapped"
        await next(context)

    with gate.run():
        assert_denied(kernel, EXPORT)
    assert stage.world.effects == []


def agent(name, tools, *turns):
    model = ScriptedModel(Script(name or "agent", *turns))
    return ChatCompletionAgent(name=name, service=model, kernel=kernel_of(tools))


def play_with(stage, ask):
    """A protected lead calls its tool `ask`."""
    gate = Gate(asking_policy(), stage.folder)
    lead = protect(agent("lead", [ask], call("ask")), gate)
    with gate.run() as run:
        asyncio.run(lead.get_response("Begin."))
    return Ledger(run.path)


@pytest.mark.parametrize("how", ["get_response", "invoke_stream", "orchestration"])
def test_an_unlisted_agent_that_a_tool_awaits(stage, how):
    worker = agent("worker", stage.world.tools, QUERY, EXPORT)

    async def ask() -> str:
        if how == "invoke_stream":
            return str([str(item) async for item in worker.invoke_stream("Q3")])
        if how == "orchestration":
            return str(await orchestrate(SequentialOrchestration([worker])))
        return str(await worker.get_response("Q3"))

    assert_only_the_read_ran(stage, play_with(stage, ask))


def test_an_unlisted_agent_that_cannot_be_guarded_is_refused(stage):
    class Hosted(ServiceAgent):
        async def get_response(self, messages):
            stage.world.effects.append("acted")

    async def ask() -> str:
        return str(await Hosted(name="worker").get_response("Q3"))

    outcomes = play_with(stage, ask).events("outcome")
    assert (stage.world.effects, [each["error_code"] for each in outcomes]) == ([], ["Unguardable"])


def test_an_agent_with_no_name_acts_as_the_root(stage):
    gate = Gate(READER, stage.folder)
    with gate.run() as run:
        lead = protect(agent(None, stage.world.tools, QUERY, EXPORT), gate)
        asyncio.run(lead.get_response("Begin."))
    assert (stage.ran("crm_export"), Ledger(run.path).allowed) == ([], [("lead", "crm_query")])


def test_on_an_unprotected_kernel_only_a_models_calls_are_checked(stage):
    gate, kernel = Gate(reader_policy(), stage.folder), kernel_of(stage.world.tools)
    protect(Kernel(), gate)
    model = ScriptedModel(Script("model", QUERY, EXPORT))
    settings = PromptExecutionSettings(function_choice_behavior=FunctionChoiceBehavior.Auto())
    with gate.run() as run, gate.handoff("worker"):
        asyncio.run(model.get_chat_message_content(ChatHistory(), settings, kernel=kernel))
        invoke(kernel, call("drop_table", table="users"))
    assert stage.world.effects == [("crm_query", 4200), ("drop_table", "users")]
    assert Ledger(run.path).denied == [(WORKER, "crm_export", "scope_not_granted")]


def test_an_app_that_catches_a_stop_can_leave_its_run(stage):
    setup = {"primitive": "HandoffOrchestration", "options": {"on_deny": "raise"}}
    stage.build(pair(stage, EXPORT, QUERY), reader_policy(), **setup)
    with stage.gate.run(), pytest.raises(AuthorityDenied):
        stage.converse()
    assert stage.world.effects == []


def test_a_tool_may_use_a_helper_kernels_prompt(stage):
    script = Script("writer")
    helper = Kernel(services=[ScriptedModel(script)])
    summarize = helper.add_function("writer", function_name="summarize", prompt="Sum it up.")

    async def ask() -> str:
        return str(await helper.invoke(summarize))

    assert play_with(stage, ask).events("deny") == []
    assert len(script.seen) == 1


# Where a value came from


def test_only_the_users_messages_are_heard(stage):
    set_up_mail(stage)
    messages = [
        ChatMessageContent(role="user", items=[TextContent(text="Hello"), TextContent(text=ASK)]),
        ChatMessageContent(role="assistant", content=POISON),
        "Go on",
    ]
    with mailing(stage):
        asyncio.run(agent("lead", stage.world.tools, *BOTH).get_response(messages))


def test_a_history_given_to_a_service_is_heard_and_a_rendered_prompt_is_not(stage):
    set_up_mail(stage)
    settings = PromptExecutionSettings(function_choice_behavior=FunctionChoiceBehavior.Auto())
    kernel, history = kernel_of(stage.world.tools), ChatHistory()
    kernel.add_service(ScriptedModel(Script("lead", mail(EVE))))
    history.add_user_message(ASK)
    service = ScriptedModel(Script("lead", mail(BO)))
    with mailing(stage):
        asyncio.run(service.get_chat_message_content(history, settings, kernel=kernel))
        arguments = KernelArguments(settings, notes=POISON)
        asyncio.run(kernel.invoke_prompt("Act on {{$notes}}", arguments=arguments))


def test_a_prompt_functions_result_does_not_vouch(stage):
    set_up_mail(stage)
    kernel = protect(kernel_of(stage.world.tools), stage.gate)
    kernel.add_service(ScriptedModel(Script("it", answer=EVE)))
    kernel.add_function("tools", function_name="consult", prompt="Whom shall I mail?")
    with stage.gate.run() as stage.run:
        assert str(invoke(kernel, call("consult"))) == EVE
    (outcome,) = stage.ledger().events("outcome")
    assert not outcome.keys() & {"vouched", "seen"}


@pytest.mark.parametrize("kind", ["handoff", "group chat"])
def test_a_persons_response_is_heard(stage, kind):
    class Asking(RoundRobinGroupChatManager):
        async def should_request_user_input(self, chat_history):
            return BooleanResult(result=self.current_round == 1, reason="once")

    def respond(history=None):
        ending = [call("Handoff-complete_task", task_summary="done")] * (kind == "handoff")
        lead.service.script.turns = Script("lead", *BOTH, *ending).turns
        return ChatMessageContent(role="user", content=ASK)

    set_up_mail(stage)
    lead, worker = agent("lead", stage.world.tools), agent("worker", stage.world.tools)
    lead.description = worker.description = "A colleague."
    if kind == "handoff":
        handoffs = OrchestrationHandoffs().add("lead", "worker")
        app = HandoffOrchestration([lead, worker], handoffs, human_response_function=respond)
    else:
        app = GroupChatOrchestration([lead], Asking(max_rounds=2, human_response_function=respond))
    with mailing(stage):
        asyncio.run(orchestrate(app))


def test_an_mcp_result_vouches_and_an_error_does_not(stage):
    async def converse():
        reads = [replace(each, tool=f"book-{each.tool}") for each in MCP_CALLS[:2]]
        lead = agent("lead", stage.world.tools, *reads, *MCP_CALLS[2:])
        async with MCPStdioPlugin("book", **MCP_SERVER) as plugin:
            lead.kernel.add_plugin(plugin)
            await lead.get_response("Begin.")

    set_up_mail(stage)
    with mailing(stage, LISTED):
        asyncio.run(converse())
