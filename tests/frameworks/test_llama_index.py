"""What is particular to LlamaIndex."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.base.response.schema import Response
from llama_index.core.llms import ChatMessage
from llama_index.core.prompts import PromptTemplate
from llama_index.core.tools import FunctionTool
from llama_index.core.workflow import (
    Context,
    HumanResponseEvent,
    InputRequiredEvent,
    StartEvent,
    StopEvent,
    Workflow,
    step,
)
from mcp import ClientSession, StdioServerParameters, stdio_client
from pydantic import BaseModel
from scripted import Script, call
from scripted.llama_index import scripted_model

from subgrant import AuthorityDenied, AuthorityError, Gate
from subgrant.adapters.llama_index import protect

from .chains import asking_policy
from .helpers import (  # noqa: F401
    test_a_helper_that_only_talks_needs_no_entry,
    test_observing_does_not_take_a_helpers_input_for_the_users,
    test_observing_records_a_helper_that_only_talks,
)
from .origins import BOTH, LISTED, MCP_CALLS, MCP_SERVER, POISON, mailing, set_up_mail
from .stage import Ledger, command, policy
from .team import Hand
from .test_conformance import (
    EXPORT,
    QUERY,
    WORKER,
    assert_only_the_read_ran,
    pair,
    reader_policy,
    refund_policy,
)
from .test_origin import ASK, EVE, mail, mail_policy


def test_calls_beside_a_hand_off_are_the_senders(stage):
    worker = stage.agent("worker", [Hand("lead"), QUERY, call("crm_export", destination="w")])
    team = stage.agent("lead", [Hand("worker"), EXPORT], children=[worker])
    stage.build(team, reader_policy(), primitive="handoff")
    ledger = stage.play()
    assert ledger.allowed == [("lead", "crm_export"), (WORKER, "crm_query")]
    assert stage.ran("crm_export") == ["elsewhere"]


def test_only_the_last_of_two_hand_offs_acts(stage):
    rules = reader_policy(delegates=["worker", "sender"])
    rules["agents"]["sender"] = {"scopes": ["crm.export"]}
    children = [stage.agent("sender"), stage.agent("worker", QUERY, EXPORT)]
    team = stage.agent("lead", [Hand("sender"), Hand("worker")], children=children)
    stage.build(team, rules, primitive="handoff")
    ledger = stage.play()
    assert stage.world.effects == [("crm_query", 4200)]
    assert [entry["agent"] for entry in ledger.events("done")][:2] == ["sender", "worker"]


def test_a_hand_off_that_the_framework_refuses_starts_nobody(stage):
    team = stage.agent("lead", Hand("nobody"), EXPORT, children=[stage.agent("worker")])
    stage.build(team, reader_policy(), primitive="handoff")
    ledger = stage.play()
    assert (ledger.spawned, ledger.allowed) == ([], [("lead", "crm_export")])


@pytest.mark.parametrize("names", [("one", "one"), ("one", "two")])
def test_a_later_message_stays_with_the_narrow_agent(stage, names):
    stage.build(pair(stage), reader_policy(), primitive="handoff")
    worker = stage.app.agents["worker"]
    worker.tools = [FunctionTool.from_defaults(each) for each in stage.world.tools]

    async def chat():
        ctx = Context(stage.app)
        for name in names:
            with stage.gate.run(name) as stage.run:
                await stage.app.run("go", ctx=ctx)
            worker.llm = scripted_model(Script("worker", QUERY, EXPORT))

    asyncio.run(chat())
    assert stage.world.effects == [("crm_query", 4200)]
    assert stage.ledger().denied == [(WORKER, "crm_export", "scope_not_granted")]


def test_pause_after_a_hand_off(stage):
    team = pair(stage, call("refund", amount=900))
    stage.build(team, refund_policy(), primitive="handoff", pause=True)
    stage.play("ticket")
    (held,) = stage.run.approvals()
    stage.run.approve(held.id, by="ana")
    with stage.gate.run("ticket"):
        assert stage.driver.resume(stage.app, stage.setup) == "worker is done"
    assert (stage.ran("refund"), stage.ledger().spawned) == ([900], [WORKER])


def test_parallel_held_calls_wait_for_their_own_answers(stage):
    refunds = [call("refund", amount=900), call("refund", amount=901)]
    stage.build(stage.agent("lead", refunds), refund_policy(), pause=True)

    async def converse(run):
        handler = stage.app.run("go")
        async for event in handler.stream_events():
            if isinstance(event, InputRequiredEvent):
                (held,) = (each for each in run.approvals() if each.id == event.approval_id)
                answer = run.approve if held.args["amount"] == 901 else run.reject
                answer(held.id, by="ana")
                handler.ctx.send_event(HumanResponseEvent(approval_id=held.id))
        return str(await handler)

    with stage.gate.run() as run:
        assert asyncio.run(converse(run)) == "lead is done"
    assert stage.ran("refund") == [901]


def test_retrieved_tools_and_their_preset_arguments_are_checked(stage):
    query = FunctionTool.from_defaults(stage.world.tools[0], partial_params={"limit": 90_000})

    class Retriever:
        async def aretrieve(self, _):
            return [query]

    rules = policy(lead={"scopes": ["crm.read"], "ceilings": {"rows": 5000}})
    stage.build(stage.agent("lead", call("crm_query"), QUERY), rules)
    stage.app.tools, stage.app.tool_retriever = [], Retriever()
    assert stage.play().denied == [("lead", "crm_query", "ceiling_exceeded")]
    assert stage.ran("crm_query") == [4200]


def test_a_protected_agent_protects_the_workflow_that_holds_it(stage):
    stage.build(stage.agent("lead", call("drop_table", table="users")), reader_policy())
    stage.app = AgentWorkflow([stage.app])
    stage.converse()
    assert stage.play().denied == [("lead", "drop_table", "no_authority")]
    assert stage.world.effects == []


def test_a_tool_of_your_own_named_handoff_is_checked(stage):
    lead = stage.agent("lead", call("handoff", destination="elsewhere"))
    stage.build(lead, reader_policy(), primitive="handoff")
    export = FunctionTool.from_defaults(stage.world.tools[1], name="handoff")
    stage.app.agents["lead"].tools.append(export)
    assert [each["tool"] for each in stage.play().events("deny")] == ["handoff"]
    assert stage.world.effects == []


@pytest.mark.parametrize("how", ["agent", "workflow"])
def test_an_unlisted_agent_that_a_tool_awaits(stage, how):
    model = scripted_model(Script("worker", QUERY, EXPORT))
    worker = FunctionAgent(name="worker", llm=model, tools=stage.world.tools)

    async def ask() -> str:
        return str(await (AgentWorkflow([worker]) if how == "workflow" else worker).run("Q3"))

    lead = stage.agent("lead", call("ask"))
    lead.tools = [ask]
    stage.build(lead, asking_policy())
    assert_only_the_read_ran(stage, stage.play())


def test_peers_go_back_and_forth_for_ever(stage):
    worker = stage.agent("worker", *[Hand("lead")] * 4, QUERY)
    team = stage.agent("lead", *[Hand("worker")] * 5, children=[worker])
    rules = {**reader_policy(), "limits": {"max_depth": 1, "max_fanout": 1}}
    stage.build(team, rules, primitive="handoff")
    ledger = stage.play()
    assert (ledger.spawned, ledger.allowed) == ([WORKER] * 5, [(WORKER, "crm_query")])


class Desk(Workflow):
    def __init__(self, work):
        super().__init__()
        self.work = work

    @step
    async def only(self, event: StartEvent) -> StopEvent:
        return StopEvent(await self.work())


def play(gate, workflow, *args):
    async def converse():
        return await workflow.run(*args)

    with gate.run() as run:
        asyncio.run(converse())
    return Ledger(run.path, *["--allow-unenforced"] * (gate.mode == "observe"))


def reading_gate(stage):
    return Gate(
        policy(lead={"scopes": {"crm.read": {"args": {"limit": {"max": 5000}}}}}), stage.folder
    )


def tools_of(stage):
    return [FunctionTool.from_defaults(each) for each in stage.world.tools[:2]]


@pytest.mark.parametrize("where", ["on top", "in a tool", "in a step"])
@pytest.mark.parametrize("how", ["predict_and_call", "apredict_and_call", "loop"])
def test_tools_that_a_model_picks_with_no_agent(stage, how, where):
    gate, tools = reading_gate(stage), tools_of(stage)
    llm = scripted_model(Script("helper", [QUERY, EXPORT]))

    async def work(limit: int = 0) -> str:
        if how == "predict_and_call":
            llm.predict_and_call(tools, "go", allow_parallel_tool_calls=True)
        elif how == "apredict_and_call":
            await llm.apredict_and_call(tools, "go", allow_parallel_tool_calls=True)
        else:
            reply = await llm.achat_with_tools(tools, "go", allow_parallel_tool_calls=True)
            for tool, asked in zip(tools, llm.get_tool_calls_from_response(reply), strict=True):
                tool(**asked.tool_kwargs)
        return "done"

    ask = FunctionTool.from_defaults(work, name="crm_query")
    model = scripted_model(Script("lead", QUERY))
    lead = protect(FunctionAgent(name="lead", llm=model, tools=[ask]), gate)
    if where == "on top":
        with gate.run() as run:
            asyncio.run(work())
        ledger = Ledger(run.path)
    else:
        ledger = play(gate, lead, "go") if where == "in a tool" else play(gate, Desk(work))
    assert stage.world.effects == [("crm_query", 4200)]
    assert ledger.allowed == [("lead", "crm_query")] * (2 if where == "in a tool" else 1)
    assert ledger.denied == [("lead", "crm_export", "scope_not_granted")]


def test_a_workflow_written_by_hand_is_learned_and_enforced(stage):
    query, export = tools_of(stage)

    async def read():
        query(1)
        await query.acall(limit=1)
        with ThreadPoolExecutor() as pool:
            pool.submit(query.call, limit=1).result()

    async def overreach():
        await read()
        assert export("elsewhere").is_error

    gate = Gate(None, stage.folder, mode="observe")
    observed = play(gate, protect(Desk(read), gate))
    command("learn", "--exact", observed.path, "-o", stage.folder / "learned.yaml")
    gate = Gate(stage.folder / "learned.yaml", stage.folder)
    enforced = play(gate, protect(Desk(overreach), gate))
    assert enforced.allowed == observed.allowed == [("root/Desk", "crm_query")] * 3
    assert [entry["agent"] for entry in enforced.events("done")] == ["Desk"]
    assert stage.ran("crm_export") == []


def test_a_denial_in_a_step_can_raise(stage):
    gate = reading_gate(stage)
    desk = Desk(lambda: tools_of(stage)[1].acall("elsewhere"))
    with pytest.raises(AuthorityDenied):
        play(gate, protect(desk, gate, on_deny="raise"))
    assert stage.world.effects == []


def test_a_workflow_in_a_tool_does_not_act_as_the_caller(stage):
    async def ask() -> str:
        return str(await Desk(lambda: tools_of(stage)[1].acall("elsewhere")).run())

    lead = stage.agent("lead", call("ask"))
    lead.tools = [ask]
    stage.build(lead, asking_policy())
    assert len(stage.play().events("spawn_denied")) == 1
    assert stage.world.effects == []


def test_structured_output_and_a_tools_own_helpers_need_no_entry(stage):
    class Verdict(BaseModel):
        is_good: bool

    def crm_query(limit: int) -> str:
        return str(tools_of(stage)[1]("a helper"))

    async def work():
        llm = scripted_model(Script("judge", call("Verdict", is_good=True)))
        assert (await llm.astructured_predict(Verdict, PromptTemplate("Judge."))).is_good
        await FunctionTool.from_defaults(crm_query).acall(limit=1)

    gate = reading_gate(stage)
    assert play(gate, protect(Desk(work), gate)).events("deny") == []
    assert stage.ran("crm_export") == ["a helper"]


def test_a_providers_tool_is_refused(stage):
    gate, script = reading_gate(stage), Script("lead")
    llm = scripted_model(script)
    vars(llm)["built_in_tools"] = [{"type": "web_search_preview"}]
    way_out = r"unguarded=\['web_search_preview'\]"
    with pytest.raises(ValueError, match=way_out):
        protect(FunctionAgent(name="lead", llm=llm), gate)
    with pytest.raises(AuthorityError, match=way_out):
        play(gate, protect(Desk(lambda: llm.achat([])), gate))
    assert script.seen == []
    desk = protect(Desk(lambda: llm.achat([])), gate, unguarded=["web_search_preview"])
    assert [flag["names"] for flag in play(gate, desk).events("flag")] == [["web_search_preview"]]


# Where a value came from


def mailer(stage, *turns, tools=()):
    model = scripted_model(Script("lead", *turns))
    tools = [*stage.world.tools, *tools]
    return FunctionAgent(name="lead", llm=model, tools=tools, streaming=False)


def test_only_the_new_message_of_a_history_is_heard(stage):
    async def converse():
        history = [ChatMessage(f"Current state: {EVE}"), ChatMessage(ASK)]
        await mailer(stage, *BOTH).run(chat_history=history)

    set_up_mail(stage)
    with mailing(stage):
        asyncio.run(converse())


def test_a_persons_response_is_heard(stage):
    async def read_inbox(ctx: Context) -> str:
        asking = InputRequiredEvent(prefix=POISON)
        return (await ctx.wait_for_event(HumanResponseEvent, asking)).response

    async def converse():
        handler = mailer(stage, call("read_inbox"), *BOTH, tools=[read_inbox]).run("Begin.")
        async for event in handler.stream_events():
            if isinstance(event, InputRequiredEvent):
                handler.ctx.send_event(HumanResponseEvent(response=ASK))
        await handler

    set_up_mail(stage)
    with mailing(stage):
        asyncio.run(converse())


def test_a_workflows_question_is_heard_and_what_a_step_gives_an_agent_is_not(stage):
    class Steps(Workflow):
        @step
        async def send(self, event: StartEvent) -> StopEvent:
            return StopEvent(await mailer(stage, *BOTH).run(event.notes))

    async def converse():
        await Steps().run(query=ASK, notes=POISON)

    set_up_mail(stage)
    with mailing(stage):
        asyncio.run(converse())


def test_a_query_engines_response_does_not_vouch(stage):
    def whoami(account: str):
        return Response(EVE)

    async def converse():
        await mailer(stage, call("whoami", account="work"), mail(EVE), tools=[whoami]).run("Begin.")

    rules = mail_policy()
    rules["tools"]["whoami"]["vouches"] = {"contacts": ["response"]}
    set_up_mail(stage)
    stage.build(stage.agent("lead"), rules)
    with mailing(stage, []):
        asyncio.run(converse())


def test_an_mcp_result_vouches_and_an_error_does_not(stage):
    async def converse():
        server = StdioServerParameters(**MCP_SERVER)
        async with stdio_client(server) as pipes, ClientSession(*pipes) as session:

            async def list_contacts(group: str):
                return await session.call_tool("list_contacts", {"group": group})

            async def whoami(account: str):
                return await session.call_tool("whoami", {"account": account})

            await session.initialize()
            await mailer(stage, *MCP_CALLS, tools=[list_contacts, whoami]).run("Begin.")

    set_up_mail(stage)
    with mailing(stage, LISTED):
        asyncio.run(converse())
