"""A scripted Strands model."""

import json

from strands.models import Model


class ScriptedModel(Model):
    def __init__(self, script):
        self.script = script

    def history(self, messages):
        return str(messages)

    async def stream(self, messages, tool_specs=None, system_prompt=None, **options):
        calls = self.script.reply(f"{system_prompt or ''}{self.history(messages)}")
        yield {"messageStart": {"role": "assistant"}}
        for each in calls:
            use = {"toolUseId": each.id, "name": each.tool}
            yield {"contentBlockStart": {"start": {"toolUse": use}}}
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": json.dumps(each.args)}}}}
            yield {"contentBlockStop": {}}
        if not calls:
            yield {"contentBlockDelta": {"delta": {"text": self.script.answer}}}
            yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use" if calls else "end_turn"}}

    def get_config(self):
        return {}

    def update_config(self, **config):
        pass

    def structured_output(self, *args, **options):
        raise NotImplementedError("a script has no structured output")
