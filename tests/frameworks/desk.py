"""A gate and mail tools, for one framework's own cases about where a value came from."""

import subgrant

from .stage import Ledger
from .test_origin import mail_policy, mail_tools, said


class Desk:
    def __init__(self, folder):
        self.effects = []
        self.tools = {tool.__name__: tool for tool in mail_tools(self.effects)}
        self.gate = subgrant.Gate(mail_policy(), store=folder)

    @property
    def mailed(self):
        return [to for tool, to in self.effects if tool == "send_mail"]

    def heard(self, work):
        """What a run in which `work` is called takes for the user's words."""
        with self.gate.run() as run:
            work()
        return said(Ledger(run.path))
