"""Made `format-1-corrected/`: runs in which the first release allowed what is now refused.

It works only with that release installed. Run it from `tests/`, as
`python -m compatibility.make_format_1_corrected FOLDER`.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from stores.server import Server

from subgrant import Gate

# A ledger names its policy's file, so this must be a path that says nothing of the machine.
WORK = Path("/tmp/desk")
CORRECTED = {
    "another case": ("read", {"path": ".ENV"}),
    "glob characters": ("read", {"path": "[private]/pay.txt"}),
    "a drive letter": ("read", {"path": "C:/pay.txt"}),
    "unasked": ("open", {"path": ".ENV"}),
    "zsh": ("run", {"command": "echo $PWD['$(x)']"}),
}


def play(gate):
    for name in ("open", "sealed"):
        run = gate.run(name)
        for tool, args in CORRECTED.values():
            permit = run.root.admit(tool, args)
            assert permit, permit.message
            permit.finish()
    run.close()


def make():
    play(Gate("policy.yaml", "store"))
    server = Server()
    try:
        url = server.new_database()
        play(Gate("policy.yaml", url, key="store/signing.key"))
        dump = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
        lines = subprocess.check_output(dump, text=True).splitlines(keepends=True)
    finally:
        server.remove()
    # Without comments and psql's own commands, any client can load it.
    plain = (line for line in lines if not line.startswith(("--", "\\", "\n")))
    Path("postgres.sql").write_text("".join(plain))


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    WORK.mkdir()
    try:
        shutil.copy(Path(__file__).with_name("format-1-corrected") / "policy.yaml", WORK)
        os.chdir(WORK)
        os.environ["SUBGRANT_STATE"] = str(WORK / "state")
        make()
        shutil.copytree(WORK, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("state"))
    finally:
        shutil.rmtree(WORK)
