import pytest

from subgrant import Gate, analysis


class App:
    """Records conversations, learns from them, and gives the verdicts of the learned policy."""

    def __init__(self, folder):
        self.folder = folder
        self.observer = Gate(None, folder / "store", mode="observe")

    def record(self, *steps, about=None):
        with self.observer.run() as run:
            assert play(run, steps, about or {}) == ["allow"] * sum(map(is_call, steps))

    def learn(self, **options):
        self.learned = analysis.learn(
            store=self.folder / "store", output=self.folder / "subgrant.yaml", **options
        )
        self.gate = Gate(self.folder / "subgrant.yaml", ":memory:")
        return self.learned.text

    def verdicts(self, *steps):
        with self.gate.run() as run:
            return play(run, steps, {})

    def last(self, *steps):
        return self.verdicts(*steps)[-1]


def is_call(step):
    return not isinstance(step, str)


def play(run, steps, about):
    """A step is what the user said, or a tool with its arguments and perhaps its result."""
    from subgrant._native import Actor

    actor, verdicts = Actor.entering(run.root), []
    for step in steps:
        if not is_call(step):
            run.told(step)
            continue
        tool, args, result = (*step, None)[:3]
        permit = actor.admit(tool, args, about=about.get(tool))
        verdicts.append("allow" if permit else "ask" if permit.approval_id else "deny")
        permit.finish(result=result)
    return verdicts


@pytest.fixture
def app(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return App(tmp_path)
