"""Plays `Script`s to the real Claude Code CLI, through a Messages server on loopback."""

import json
import os
import tempfile
from contextlib import contextmanager
from dataclasses import replace

from .mock_messages import MockMessages, ToolUse


def role(name):
    """A system prompt, by which the server knows which agent is asking."""
    return f"You are the agent '{name}'."


def served_by(server, script):
    """The script, with its tools named as that server's. The CLI's own are capitalised."""

    def named(call):
        return call if call.tool[0].isupper() else replace(call, tool=f"mcp__{server}__{call.tool}")

    script.turns = [[named(call) for call in turn] for turn in script.turns]
    return script


@contextmanager
def offline(scripts):
    """Yields the options that point the CLI at a server for these scripts, and nowhere else."""

    def model(conversation):
        script = next(each for each in scripts if role(each.name) in conversation.system)
        calls = script.reply(conversation.system + json.dumps(conversation.messages))
        uses = [ToolUse(each.tool, each.args) for each in calls]
        # Each id is new, as the API's are, and ends in the one that the script looks for.
        for use, each in zip(uses, calls, strict=True):
            use.id += each.id
        return uses or script.answer

    with MockMessages(model) as server, tempfile.TemporaryDirectory() as home:
        # `env` is merged over this process's variables, so those are blanked.
        env = {**dict.fromkeys(os.environ, ""), **server.environment(home)}
        yield {"env": env, "cwd": home, "setting_sources": []}
