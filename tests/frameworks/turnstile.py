"""A relay to a real PostgreSQL server, which stalls each request until every event loop has run."""

import asyncio
import socket
import socketserver
import sys
import sysconfig
import threading
import traceback
from contextlib import suppress
from pathlib import Path

import subgrant

OURS = str(Path(subgrant.__file__).parent)
STANDARD = sysconfig.get_path("stdlib")


class Turnstile(socketserver.ThreadingTCPServer):
    """`stalls` holds the stack of each loop that subgrant kept waiting for the server."""

    daemon_threads = True

    def __init__(self, port, monkeypatch):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.upstream, self.stalls, self.loops = port, [], {}
        self.requests = 0
        run_forever = asyncio.BaseEventLoop.run_forever

        def noting(loop):
            self.loops[loop] = threading.get_ident()
            try:
                run_forever(loop)
            finally:
                del self.loops[loop]

        monkeypatch.setattr(asyncio.BaseEventLoop, "run_forever", noting)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def let_through(self):
        self.requests += 1
        for loop, thread in dict(self.loops).items():
            ran, places = threading.Event(), []
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(ran.set)
            # A loop that has stopped, or is busy with the framework's work, is not our business.
            while not ran.wait(0.005) and loop in self.loops and (frame := _in_subgrant(thread)):
                places.append((frame, frame.f_lasti))
                if places[-200:] == [places[-1]] * 200:
                    self.stalls.append("".join(traceback.format_stack(frame, 8)))
                    break


def _in_subgrant(thread):
    """The thread's innermost frame outside the standard library, if that is subgrant's."""
    for frame, _ in traceback.walk_stack(sys._current_frames().get(thread)):
        file = frame.f_code.co_filename
        if file.startswith(OURS):
            return frame
        if not file.startswith(STANDARD) or "site-packages" in file:
            break
    return None


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.upstream)) as server:
            threading.Thread(target=_relay, args=[server, self.request], daemon=True).start()
            _relay(self.request, server, self.server.let_through)


def _relay(source, sink, before=lambda: None):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            before()
            sink.sendall(data)
        sink.shutdown(socket.SHUT_RDWR)
