"""A console, a client for it and a webhook's receiver, all on loopback."""

import json
import re
import socket
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode, urlsplit

REPO = Path(__file__).parents[2]
CLIENT_SECRET = "the client's secret"
WEBHOOK_SECRET = "whsec_" + "QUJD" * 8

POLICY = {
    "version": 1,
    "root": "triage",
    "limits": {"approval_binds": "role"},
    "tools": {
        "refund": {
            "scope": "pay.refund",
            "keep": ["customer"],
            "context": {"spend": {"arg": "amount"}},
        },
        "read_inbox": {"scope": "mail.read", "marks": ["untrusted"]},
        "send_email": "mail.send",
        "export": "crm.export",
    },
    "quotas": {"daily": {"field": "spend", "max": 50_000, "every": "1d"}},
    "agents": {
        "triage": {
            "scopes": {"mail.read": {}, "mail.send": {"ask_unless": {"to": {"from": ["user"]}}}},
            "hands_down": ["pay.refund"],
            "delegates": ["finance"],
        },
        "finance": {
            "scopes": {"pay.refund": {"ask_unless": {"amount": {"max": 500}}}},
            "budgets": {"spend": 2000},
        },
    },
}


def refund(run, amount=900, **more):
    return run.root.handoff("finance", "Refund").admit("refund", {"amount": amount, **more})


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def identity_provider(address):
    """Runs a real OpenID provider for the console at this address, and gives its issuer."""
    script = ["node", REPO / "tests/npm/oidc.js", f"http://{address}"]
    with subprocess.Popen(script, stdout=subprocess.PIPE, text=True) as provider:
        try:
            yield next(line for line in provider.stdout if line.startswith("http")).strip()
        finally:
            provider.kill()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


@dataclass
class Reply:
    status: int
    headers: Message
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Console:
    def __init__(self, *args):
        self.process = subprocess.Popen(["subgrant", *args], stdout=subprocess.PIPE, text=True)
        self.link = self.process.stdout.readline().strip()
        assert self.link, "it did not start"
        self.host = urlsplit(self.link).netloc
        self.url = f"http://{self.host}"

    def ask(self, method, path, body=None, headers=()):
        connection = HTTPConnection(self.host, timeout=60)
        connection.request(method, path, body, dict(headers))
        response = connection.getresponse()
        reply = Reply(response.status, response.headers, response.read().decode())
        connection.close()
        return reply

    @property
    def token(self):
        """The link's secret, as a program sends it."""
        return {"Authorization": f"Bearer {self.link.partition('secret=')[2]}"}

    def get(self, path, **query):
        return self.ask("GET", f"{path}?{urlencode(query)}", headers=self.token)

    def post(self, path, **body):
        return self.ask("POST", path, json.dumps(body), self.token)

    def sign_in(self, name=None):
        """The headers of a browser that has opened the link, and given the provider this name."""
        cookies = urllib.request.HTTPCookieProcessor()
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies)
        browser.addheaders = [("Accept", "text/html")]
        page = browser.open(self.link)
        if name:
            page = browser.open(page.url, urlencode({"login": name}).encode())
        (session,) = (each for each in cookies.cookiejar if "subgrant-session" in each.name)
        csrf = re.search(r'name="csrf" value="(\w+)"', page.read().decode())[1]
        return {"Cookie": f"{session.name}={session.value}", "X-CSRF-Token": csrf}

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


class Receiver:
    """Refuses connections until it is started, and then answers with `status`."""

    def __init__(self):
        self.port, self.status, self.notices, self._server = free_port(), 204, [], None
        self.url = f"http://127.0.0.1:{self.port}/hook"

    def start(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"])).decode()
                status = receiver.status(body) if callable(receiver.status) else receiver.status
                receiver.notices.append(Reply(status, self.headers, body))
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def taken(self, count):
        """Waits until it has taken this many notices."""

        def enough():
            found = [notice for notice in self.notices if notice.status < 300]
            return len(found) >= count and found

        return eventually(enough)

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()


def is_signed(notice, secret=WEBHOOK_SECRET):
    headers = {name.lower(): value for name, value in notice.headers.items()}
    given = json.dumps({"secret": secret, "body": notice.text, "headers": headers})
    check = ["node", REPO / "tests/npm/webhook.js"]
    return subprocess.run(check, input=given, text=True, capture_output=True).returncode == 0
