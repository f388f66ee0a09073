"""Real HTTP servers on loopback, and A2A agents and clients around plain functions."""

import socket
import threading
from contextlib import asynccontextmanager, contextmanager

import httpx
import uvicorn
from a2a.client import ClientConfig, create_client
from a2a.client.interceptors import ClientCallInterceptor
from a2a.helpers import get_stream_response_text, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, Role, SendMessageRequest
from a2a.utils.errors import InvalidRequestError
from starlette.applications import Starlette

from subgrant.adapters.a2a import protect


def listener():
    """A socket that queues connections until it is served, and its URL."""
    listening = socket.create_server(("127.0.0.1", 0))
    return listening, f"http://127.0.0.1:{listening.getsockname()[1]}"


def server_of(app):
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1))


@contextmanager
def serving(app, listening):
    server = server_of(app)
    thread = threading.Thread(target=server.run, args=[[listening]], daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(10)


def card_at(url, binding="JSONRPC"):
    return AgentCard(
        name="agent",
        supported_interfaces=[
            AgentInterface(url=url, protocol_binding=binding, protocol_version="1.0")
        ],
        capabilities=AgentCapabilities(streaming=True),
    )


class Executor(AgentExecutor):
    """`work(context, queue)` may return the text of a reply."""

    def __init__(self, work):
        self.work = work

    async def execute(self, context, event_queue):
        if reply := await self.work(context, event_queue):
            await event_queue.enqueue_event(new_text_message(reply))

    async def cancel(self, context, event_queue):
        raise NotImplementedError


def agent_app(work, url, gate, *routes, tasks=None, kind=DefaultRequestHandler, **options):
    handler = protect(kind, gate, **options)(
        Executor(work), tasks or InMemoryTaskStore(), card_at(url)
    )
    rpc = create_jsonrpc_routes(handler, "/")
    return Starlette(routes=[*routes, *rpc, *create_rest_routes(handler)])


@asynccontextmanager
async def client_of(url, *interceptors, streaming=False, binding="JSONRPC"):
    # No certificates are loaded, which takes longer than the tests.
    async with httpx.AsyncClient(verify=False, timeout=120) as http:
        config = ClientConfig(
            streaming=streaming, httpx_client=http, supported_protocol_bindings=[binding]
        )
        yield await create_client(card_at(url, binding), config, list(interceptors))


def request_of(text, **ids):
    return SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER, **ids))


async def send(url, request, *interceptors, **options):
    """The text of the reply, or of the server's refusal."""
    request = request_of(request) if isinstance(request, str) else request
    async with client_of(url, *interceptors, **options) as client:
        try:
            return "".join(
                [get_stream_response_text(e) async for e in client.send_message(request)]
            )
        except InvalidRequestError as error:
            return str(error)


class Tap(ClientCallInterceptor):
    """Sees each request as it leaves, and may change it."""

    def __init__(self, look):
        self.look = look

    async def before(self, args):
        self.look(args.input)

    async def after(self, args):
        pass
