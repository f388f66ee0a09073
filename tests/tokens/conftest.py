import subprocess

import pytest

from subgrant import wire

REQUEST = wire.Request.http("POST", "https://crm.example/query")


class Service:
    """A receiver, with the key of a sender that it trusts."""

    def __init__(self, key, **options):
        self.key = key
        self.verifier = wire.Verifier(
            key.public_key, **{"audience": "crm", "store": ":memory:", **options}
        )

    def mint(self, guard, **terms):
        return wire.mint(guard, self.key, **{"audience": "crm", **terms})

    def accept(self, chain, key=None):
        return self.verifier.accept(wire.Chain(chain).present(key or self.key, REQUEST), REQUEST)


@pytest.fixture
def key():
    return wire.SigningKey.generate()


@pytest.fixture
def crm(key):
    return Service(key)


@pytest.fixture
def command(tmp_path):
    def run(*args, **options):
        line = ["subgrant", *map(str, args)]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, **options)

    return run
