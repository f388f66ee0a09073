"""A scripted Messages API on loopback, for driving the real Claude Code CLI offline.

It uses the standard library alone, so that any environment can import it:

    def model(conversation):
        return "done" if conversation.turn else [ToolUse("Read", {"file_path": "/tmp/a"})]

    with MockMessages(model) as server:
        subprocess.run([claude, "-p", "go"], env=server.environment(tmp_path))
"""

import json
import os
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class ToolUse:
    name: str
    input: dict
    id: str = field(default_factory=lambda: f"toolu_{uuid.uuid4().hex}")


class Conversation:
    """One request to the model, from the main agent or from a sub-agent."""

    def __init__(self, body):
        self.messages = body["messages"]
        self.system = _text(body.get("system", ""))
        self.tools = [tool["name"] for tool in body.get("tools", [])]
        #: The first user message: the query, or the prompt that a sub-agent was started with.
        self.prompt = _text(self.messages[0]["content"])
        #: How many times the model has answered so far.
        self.turn = sum(message["role"] == "assistant" for message in self.messages)
        #: The text of each tool result so far, by the id of its call.
        self.results = {
            block["tool_use_id"]: _text(block.get("content", ""))
            for message in self.messages
            if isinstance(message["content"], list)
            for block in message["content"]
            if block["type"] == "tool_result"
        }


class MockMessages:
    """Answers each request with `model(conversation)`: a final text, or a list of `ToolUse`.

    An exception in `model` fails that request, and is raised again when the block ends.
    """

    def __init__(self, model):
        self.model = model
        self.errors = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.mock = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def environment(self, home):
        """The whole environment for a CLI that may reach this server and nothing else."""
        return {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "TMPDIR": str(home),
            "CLAUDE_CONFIG_DIR": os.path.join(home, ".claude"),
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self._server.shutdown()
        self._server.server_close()
        if self.errors:
            raise self.errors[0]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.partition("?")[0] != "/v1/messages" or not body.get("stream"):
            self.send_error(404)
            return
        try:
            reply = self.server.mock.model(Conversation(body))
        except Exception as error:
            self.server.mock.errors.append(error)
            self.send_error(400)
            return
        events = "".join(
            f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n"
            for kind, data in _events(body["model"], reply)
        )
        try:
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write(events.encode())
        except ConnectionError:
            pass  # The CLI was stopped while it waited.

    def log_message(self, *args):
        pass


def _events(model, reply):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    yield "message_start", {"message": {**message, "model": model, "content": [], "usage": usage}}
    final = isinstance(reply, str)
    for index, part in enumerate([reply] if final else reply):
        if final:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": part}
        else:
            block = {"type": "tool_use", "id": part.id, "name": part.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(part.input)}
        yield "content_block_start", {"index": index, "content_block": block}
        yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    stop = {"stop_reason": "end_turn" if final else "tool_use", "stop_sequence": None}
    yield "message_delta", {"delta": stop, "usage": usage}
    yield "message_stop", {}


def _text(content):
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content if block["type"] == "text")
