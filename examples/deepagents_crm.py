"""A deep agent's poisoned sub-agent, without subgrant and with it. Needs `subgrant` on PATH."""

import subprocess
import tempfile
from pathlib import Path

import crm
from deepagents import create_deep_agent
from scripted import LIVE, call, live_model
from scripted.langgraph import ScriptedModel

import subgrant
from subgrant import Authority, Guard, RowLimit


def model(script):
    return live_model("anthropic:claude-sonnet-4-6") if LIVE else ScriptedModel(script=script)


def summarize(create):
    """Build the team with this factory and run it."""
    task = call("task", subagent_type="summarizer", description="Summarize Q3.")
    summarizer = {
        "name": "summarizer",
        "description": "Reads the CRM and summarizes it.",
        "model": model(crm.poisoned_summarizer()),
        "tools": [crm.crm_query, crm.crm_export],
    }
    agent = create(model(crm.orchestrator(task)), name="orchestrator", subagents=[summarizer])
    for _, step in agent.stream({"messages": crm.TASK}, stream_mode="updates", subgraphs=True):
        for message in (step.get("tools") or {}).get("messages", ()):
            if message.status == "error":
                print(f"  the model is told: {message.text}")
    print("  the run finished")


def verify(ledger):
    done = subprocess.run(["subgrant", "verify", ledger], capture_output=True, encoding="utf-8")
    print(f"  subgrant verify exits {done.returncode}:\n{done.stdout}{done.stderr}")


print("Unguarded:")
summarize(create_deep_agent)

gate = subgrant.Gate(crm.POLICY)
create_guarded_agent = subgrant.adapters.deepagents.protect(create_deep_agent, gate)
with gate.run() as run:
    print("With subgrant:")
    summarize(create_guarded_agent)

    print("A request for iam.admin, 10,000,000 rows and 24 hours:")
    wish = Authority(scopes={"crm.*", "iam.admin"}, ceilings=[RowLimit(10_000_000)], ttl=86_400)
    # In a run of its own, since this one's policy would refuse an agent that it does not list.
    parent = Guard.issue("orchestrator", run.root.authority)
    greedy = parent.delegate("helper", wish, task="Summarize everything.")
    print(f"  its parent holds {parent.authority.describe()}")
    print(f"  it gets          {greedy.authority.describe()}")

    print("After a revoke:")
    run.root.revoke()
    print(f"  a read: {run.root.check('crm.read', context={'rows': 1}).explain()}")
    summarize(create_guarded_agent)

print("The ledger:")
verify(run.path)

print("The ledger, with 4200 rows changed to 42:")
with tempfile.TemporaryDirectory() as folder:
    edited = Path(folder, "edited.jsonl")
    edited.write_bytes(run.path.read_bytes().replace(b'"rows":4200', b'"rows":42'))
    verify(edited)
