"""Which kit protected a CrewAI object. They are pydantic models, which are copied and saved."""

from __future__ import annotations

import threading
import uuid
import weakref
from collections.abc import Iterable
from typing import Any

from subgrant.adapters._kit import Kit

# Copies keep a fingerprint's metadata, so that is where an agent or a crew names its kit.
_KEY = "subgrant"
_kits: dict[str, Kit] = {}
# By `id`, since a flow has no fingerprint and cannot be hashed.
_flows: dict[int, Kit] = {}
_lock = threading.Lock()


def mark(members: Iterable[Any], kit: Kit) -> None:
    with _lock:
        # Many programs build a crew for each task, which must not leave a kit behind each time.
        same = (name for name, other in _kits.items() if _options(other) == _options(kit))
        name = next(same, None) or uuid.uuid4().hex
        _kits[name] = kit
    for member in members:
        member.security_config.fingerprint.metadata[_KEY] = name


def marked(*members: Any) -> Kit | None:
    """The kit of the first of these that this process protected."""
    return next((_kits[name] for name in _names(members) if name in _kits), None)


def was_ever_marked(*members: Any) -> bool:
    return bool(_names(members))


def mark_flow(flow: object, kit: Kit) -> None:
    _flows[id(flow)] = kit
    weakref.finalize(flow, _flows.pop, id(flow), None)


def marked_flow(flow: object) -> Kit | None:
    return _flows.get(id(flow))


def _names(members: Iterable[Any]) -> list[str]:
    # The deprecated `LiteAgent` has no fingerprint.
    configs = (getattr(each, "security_config", None) for each in members)
    names = (config.fingerprint.metadata.get(_KEY) for config in configs if config)
    return list(filter(None, names))


def _options(kit: Kit) -> tuple[object, ...]:
    return kit.gate, kit.raises, kit.unguarded
