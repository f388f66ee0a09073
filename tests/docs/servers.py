"""What some pages need: a command that goes on serving, a server to post to, and an MCP client."""

import json
import os
import re
import shlex
import signal
import subprocess
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from .page import REPO

_MCP_PACKAGES = REPO / "tests/npm/node_modules/@modelcontextprotocol"
FILESYSTEM_SERVER = shlex.join(["node", f"{_MCP_PACKAGES}/server-filesystem/dist/index.js"])


def call_tool(command, name, **arguments):
    """Starts an MCP server, makes one call of it, and waits for the answer."""
    client = {"name": "reader", "version": "1"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    call = {"name": name, "arguments": arguments}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(shlex.split(command), encoding="utf-8", **pipes) as server:
        for message in [
            {"id": 1, "method": "initialize", "params": hello},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/call", "params": call},
        ]:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            if "id" in message:
                assert "result" in json.loads(server.stdout.readline())


@contextmanager
def serving(script):
    """Runs a script until the block ends, and gives the address in its first line of output."""
    with subprocess.Popen(
        ["bash", "-ec", script], stdout=subprocess.PIPE, encoding="utf-8", start_new_session=True
    ) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
        finally:
            os.killpg(process.pid, signal.SIGTERM)


class Receiver(HTTPServer):
    timeout = 60

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _KeepsBody)

    def next_body(self):
        self.body = None
        self.handle_request()
        assert self.body, "nothing was posted"
        return self.body


class _KeepsBody(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
