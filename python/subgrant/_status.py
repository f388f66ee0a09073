"""Fetches a status list over HTTP."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

_TIMEOUT = 5
# One byte past what the verifier takes, so that it refuses a longer list by name.
_MOST_BYTES = (4 << 20) + 1


class _SameOrigin(HTTPRedirectHandler):
    """A redirect elsewhere would get round the verifier's list of places to look."""

    def redirect_request(self, req: Request, *response: Any) -> Request | None:
        stays = urlsplit(response[-1])[:2] == urlsplit(req.full_url)[:2]
        return super().redirect_request(req, *response) if stays else None


def fetch(url: str) -> str:
    request = Request(url, headers={"Accept": "application/statuslist+jwt"})
    with build_opener(_SameOrigin).open(request, timeout=_TIMEOUT) as response:
        return str(response.read(_MOST_BYTES), "ascii")
