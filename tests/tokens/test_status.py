import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from subgrant import Authority, Gate, Guard, wire

from . import forge
from .conftest import Service
from .forge import refusal

READ = Authority({"crm.read"})
URL = "https://a.example/status/chain"


def watching(key, fetch):
    return Service(key, status_urls=["https://a.example/status/"], fetch_status=fetch)


def test_a_revoke_is_seen_once_the_cached_list_runs_out(key):
    root, fetched = Guard.issue("a", READ), []
    lead = root.delegate("lead", READ, "")

    def fetch(url):
        fetched.append(url)
        return wire.status_list(root, key, url, ttl=30)

    crm = watching(key, fetch)
    chain, other = (
        crm.mint(parent.delegate("b", READ, ""), status_url="https://a.example/status/{run}")
        for parent in (lead, root)
    )
    narrowed = chain.narrow(key, READ)
    assert crm.verifier.verify(chain)
    lead.revoke()
    assert crm.verifier.verify(narrowed)
    assert fetched == [URL]

    later = time.time() + 30.5
    fetch_later = forge.edited([fetch(URL)], [key], 0, forge.claims(exp=int(later) + 30))[0]
    crm = watching(key, lambda _: fetch_later)
    assert refusal(crm.verifier.verify, narrowed, now=later) == "revoked"
    assert crm.verifier.verify(other, now=later)


def test_a_list_is_kept_for_its_ttl_and_no_longer(key):
    now = int(time.time())
    lists = [forge.status_list(key, URL, statuses, iat=now, ttl=30) for statuses in (b"\1", b"\0")]
    crm = watching(key, lambda _: lists.pop())
    chain = crm.mint(Guard.issue("a", READ), status_url=URL)
    assert crm.verifier.verify(chain, now=now)
    assert crm.verifier.verify(chain, now=now + 29)
    assert refusal(crm.verifier.verify, chain, now=now + 30) == "revoked"
    assert refusal(crm.verifier.verify, chain, now=now + 60) == "status_unknown"


def test_closing_a_run_revokes_its_tokens(key):
    policy = {"version": 1, "root": "a", "tools": {"q": "crm.read"}, "agents": {"a": {}}}
    with Gate(policy, ":memory:").run() as run:
        crm = watching(key, lambda url: wire.status_list(run.root, key, url))
        chain = crm.mint(run.root, status_url=URL)
    assert refusal(crm.accept, chain) == "revoked"


@pytest.mark.parametrize(
    "url",
    [
        "https://b.example/status/x",
        *(f"https://a.example/status/{up}x" for up in ("../", "..%2F", "..%5c", "..;/", "..%252f")),
    ],
)
def test_only_the_listed_places_are_fetched(key, url):
    fetched = []
    crm = watching(key, fetched.append)
    chain = crm.mint(Guard.issue("a", READ), status_url=url)
    assert refusal(crm.accept, chain) == refusal(Service(key).accept, chain) == "status_unknown"
    assert fetched == []


def test_a_place_is_matched_by_whole_segments(key):
    place, fetched = "https://a.example/status", []
    crm = Service(key, status_urls=[place], fetch_status=fetched.append)
    for rest in "-admin/x", "", "/x", "?run=x":
        refusal(crm.accept, crm.mint(Guard.issue("a", READ), status_url=place + rest))
    assert fetched == [place, f"{place}/x", f"{place}?run=x"]


def test_a_list_that_inflates_past_the_limit_is_refused(key):
    def listing(size):
        return watching(key, lambda _: forge.status_list(key, URL, bytes(size), iat=time.time()))

    chain = Service(key).mint(Guard.issue("a", READ), status_url=URL)
    assert listing(4 << 20).accept(chain)
    with pytest.raises(wire.TokenError, match=r"status_unknown.*4 MiB"):
        listing(64 << 20).accept(chain)


def test_redirects_are_followed_within_the_origin_only(key):
    root, asked = Guard.issue("a", READ), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.server.server_port, self.path))
            moves = {"/near": "/list", "/far": f"{elsewhere}/list", "/loop": "/loop"}
            self.send_response(302 if self.path in moves else 200)
            self.send_header("Location", moves.get(self.path, ""))
            self.end_headers()
            if self.path == "/list" and self.headers["Accept"] == "application/statuslist+jwt":
                self.wfile.write(wire.status_list(root, key, f"{here}/near").encode())

    with (
        HTTPServer(("127.0.0.1", 0), Handler) as ours,
        HTTPServer(("127.0.0.1", 0), Handler) as other,
    ):
        here, elsewhere = (f"http://127.0.0.1:{each.server_port}" for each in (ours, other))
        for server in ours, other:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        crm = Service(key, status_urls=[here])
        assert crm.accept(crm.mint(root, status_url=f"{here}/near"))
        for path in "far", "loop":
            assert (
                refusal(crm.accept, crm.mint(root, status_url=f"{here}/{path}")) == "status_unknown"
            )
        assert {port for port, _ in asked} == {ours.server_port}
        ours.shutdown()
        other.shutdown()
