"""The newer kinds of file, as editors save them."""

import subprocess
from pathlib import Path

import pytest

from subgrant import Gate, wire

KEY = wire.SigningKey.generate()
FILES = {
    "org.yaml": """version: 1
root: org
vars: [tenant]
approvers:
  keys: [manager.pub]
tools:
  order: shop.order
agents:
  org:
    scopes:
      shop.order:
        args:
          tenant: {one_of: ["${tenant}"]}
""",
    "subgrant.yaml": "version: 1\nroot: clerk\nagents:\n  clerk: {scopes: [shop.order]}\n",
    "scenarios.yaml": """within: org.yaml
vars:
  tenant: t1
steps:
  - {call: order, args: {tenant: t1}, expect: allow}
  - {call: order, args: {tenant: t2}, expect: deny}
""",
    "manager.pub": KEY.public_key.to_hex() + "\n",
}
SAVED = {
    "on Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "with loose spaces": lambda text: "\n" + text.replace("\n", "  \n").rstrip("\n"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_an_upper_policy_its_key_and_a_scenario_read_the_same(save, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_bytes(save(text).encode())
    root = Gate(within="org.yaml").run(vars={"tenant": "t1"}).root
    assert root.admit("order", {"tenant": "t1"}) and not root.admit("order", {"tenant": "t2"})
    played = subprocess.run(["subgrant", "scenarios", "scenarios.yaml"], capture_output=True)
    assert played.returncode == 0 and played.stdout.count(b"[PASS]") == 2, played
