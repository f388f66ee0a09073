"""What every adapter needs, so that an adapter is only hooks. Make one `Kit` in `protect`.

Methods take the acting guard, and treat None (no run, or a lost identity) as a denial. There are
two levels: `call` and `delegate` do everything around a body; `admit`, `running`, `refusal`,
`spawn` and `transfer` are their parts, for frameworks that have a hook before and a hook after.

A method that is not async may wait for the store, so async code calls it through `off_loop`. Those
that only record (`finish`, `pause`, `complete`, `flag_silent`) never hold up an event loop.
"""

from subgrant.adapters._kit.agents import UNNAMED
from subgrant.adapters._kit.calls import Args, Kit, schema_defaults
from subgrant.adapters._kit.options import OnDeny
from subgrant.adapters._kit.streams import Scope, iterate, iterate_async

__all__ = [
    "UNNAMED",
    "Args",
    "Kit",
    "OnDeny",
    "Scope",
    "iterate",
    "iterate_async",
    "schema_defaults",
]
