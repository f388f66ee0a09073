"""`diff --replay` takes no more memory for a longer run."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from subgrant import Gate

POLICY = {
    "version": 1,
    "root": "desk",
    "tools": {"lookup": {"scope": "crm.read", "keep": ["note"]}},
    "agents": {"desk": {"scopes": ["crm.read"]}},
}


def output_and_peak(command, folder):
    """The peak is in KiB, and leaves out mapped code, whose share varies by megabytes."""
    chunks, sizes = [], []
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as child:
        # It cannot end while the pipe is full, so it is looked at all through its output.
        while chunk := child.stdout.read(4096):
            chunks.append(chunk)
            status = Path(f"/proc/{child.pid}/status").read_text()
            sizes += map(int, re.findall(r"RssAnon:\s*(\d+)", status))
    assert child.returncode == 0
    return b"".join(chunks), max(sizes)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_every_changed_call_is_listed_and_none_is_kept(tmp_path):
    (tmp_path / "old.json").write_text(json.dumps(POLICY))
    (tmp_path / "new.json").write_text(json.dumps(POLICY | {"agents": {"desk": {"scopes": []}}}))
    gate, peaks = Gate(POLICY, tmp_path / "store"), []
    for calls in (1_000, 4_000):
        run = gate.run()
        for _ in range(calls):
            run.root.admit("lookup", {"note": "a few words " * 50}).finish()
        words = f"subgrant --store store diff old.json new.json --json --replay {run.id}".split()
        output, peak = output_and_peak(words, tmp_path)
        (replay,) = json.loads(output)["replay"]
        assert len(replay["changed"]) == replay["decisions"] == calls
        peaks.append(peak)
    assert peaks[1] - peaks[0] < 1_500, peaks
