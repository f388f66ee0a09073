"""Rewrites a ledger as a dishonest key holder could. It needs the `cryptography` package."""

import hashlib
import json
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_pem_private_key


def canonical(value):
    """RFC 8785, for values with no exponents and no member names beyond U+FFFF."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


def private_key(path):
    return load_pem_private_key(Path(path).read_bytes(), password=None)


def rechained(entries, key=None):
    """The entries with a valid hash chain and, given the key, valid checkpoints and seal."""
    chain, head = [], "0" * 64
    for seq, original in enumerate(entries):
        entry = {**original, "seq": seq, "prev_hash": head}
        entry.pop("hash", None)
        if key and entry.pop("sig", None):
            entry["sig"] = key.sign(canonical(entry)).hex()
        head = hashlib.sha256(head.encode() + canonical(entry)).hexdigest()
        chain.append({**entry, "hash": head})
    return chain


def resigned(bundle, key):
    """The bundle with a valid chain and a valid anchor."""
    entries = rechained(bundle["entries"], key)
    body = {name: value for name, value in bundle["anchor"].items() if name not in ("kid", "sig")}
    body |= {"seq": len(entries) - 1, "head": entries[-1]["hash"]}
    anchor = {**bundle["anchor"], **body, "sig": key.sign(canonical(body)).hex()}
    return {**bundle, "entries": entries, "anchor": anchor}
