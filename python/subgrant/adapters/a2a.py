"""The A2A SDK: `protect` runs a server's agent under each message's chain; `attach` sends one."""

from __future__ import annotations

import asyncio
import functools
import uuid
from collections.abc import AsyncIterator
from typing import Any, TypeVar, cast

from a2a.client.client import ClientCallContext
from a2a.client.interceptors import AfterArgs, BeforeArgs, ClientCallInterceptor
from a2a.client.service_parameters import ServiceParametersFactory, with_a2a_extensions
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers import RequestHandler
from a2a.types import Message, Part, Role, SendMessageRequest, Task
from a2a.utils.errors import InvalidRequestError
from google.protobuf.json_format import MessageToDict

from subgrant._errors import TokenError
from subgrant._frames import frames, note_agent
from subgrant._gate import Gate, Run
from subgrant._native import A2A_EXTENSION, bind_task, check_task
from subgrant._protocols import PublicKey, Signer
from subgrant._remote import off_loop, record
from subgrant.adapters._kit import Kit, iterate_async
from subgrant.adapters._tokens import Sender, refusing
from subgrant.wire import Chain, Request, Verifier

__all__ = ["EXTENSION", "attach", "protect"]

T = TypeVar("T")

EXTENSION: str = A2A_EXTENSION
"""The extension's URI, for the agent card."""

_ATTENU = "https://attenu.io/a2a/delegation-chain/v1"


def protect(handler: T, gate: Gate, *, verifier: Verifier, attenu: Verifier | None = None) -> T:
    """Refuse each message that has no valid chain, and run the executor in the chain's run.

    `handler` is a request handler, or its class. `attenu` is a verifier of profile 01 bearer
    tokens, which also admits attenu-guard's clients.
    """
    if isinstance(handler, type):
        again = functools.partial(protect, gate=gate, verifier=verifier, attenu=attenu)
        return cast(T, Kit.factory(handler, after=again))
    if not isinstance(handler, RequestHandler):
        raise TypeError(f"protect needs the request handler, not {type(handler).__name__}")
    send, stream = handler.on_message_send, handler.on_message_send_stream

    def receive(params: SendMessageRequest) -> Run | Message:
        message = params.message
        request, ours, theirs = _request(message), _take(params, EXTENSION), _take(params, _ATTENU)
        foreign = attenu if ours is None and theirs is not None else None
        try:
            with refusing():
                run = (foreign or verifier).run(gate, theirs if foreign else ours, request)
                if message.task_id:
                    check_task(run.root, message.task_id)
                return run
        except TokenError as error:
            if foreign:
                return _attenu_denial(error)
            raise InvalidRequestError(str(error), {"reason": error.reason}) from None

    async def on_message_send(params: SendMessageRequest, context: ServerCallContext) -> Any:
        run = await asyncio.to_thread(receive, params)
        if isinstance(run, Message):
            return run
        with gate._within(run, run.root):
            return await _bound(run, await send(params, context))

    async def on_message_send_stream(
        params: SendMessageRequest, context: ServerCallContext
    ) -> AsyncIterator[Any]:
        run = await asyncio.to_thread(receive, params)
        if isinstance(run, Message):
            yield run
            return
        scope = functools.partial(gate._within, run, run.root)
        async for event in iterate_async(stream(params, context), scope):
            yield await _bound(run, event)

    vars(handler).update(
        on_message_send=on_message_send, on_message_send_stream=on_message_send_stream
    )
    return handler


def attach(
    source: Gate | Chain,
    key: Signer,
    *,
    audience: str | None = None,
    agent: str | None = None,
    holder: PublicKey | None = None,
    ttl: float | None = None,
    budgets: dict[str, float] | None = None,
    status_url: str | None = None,
) -> ClientCallInterceptor:
    """An interceptor that sends a chain, and a proof by `key`, with each message. List it last.

    From a gate, each new task is a hand-off to the policy's `agent`, by default named as the
    `audience`. With the service's public key as `holder`, the service can hand work on.
    """
    terms = {"holder": holder, "ttl": ttl, "budgets": budgets, "status_url": status_url}
    return _Attach(Sender(source, key, agent or audience, {"audience": audience, **terms}))


class _Attach(ClientCallInterceptor):
    def __init__(self, sender: Sender) -> None:
        self._sender = sender

    async def before(self, args: BeforeArgs) -> None:
        if not isinstance(args.input, SendMessageRequest):
            return
        message = args.input.message
        # The reply is another agent's, so a tool that sends this vouches for nothing.
        note_agent(frames.get().values())
        # A task keeps its first chain. Until the server names the task, any unique name will do.
        name = message.task_id or uuid.uuid4()
        chain = await self._sender.chain(name)
        presented = chain.present(self._sender.key, _request(message))
        message.metadata.update({EXTENSION: presented})
        if EXTENSION not in message.extensions:
            message.extensions.append(EXTENSION)

        context = args.context or ClientCallContext()
        updates = [with_a2a_extensions([EXTENSION])]
        headers = ServiceParametersFactory.create_from(context.service_parameters, updates)
        state = {**context.state, EXTENSION: name}
        args.context = context.model_copy(update={"service_parameters": headers, "state": state})

    async def after(self, args: AfterArgs) -> None:
        name = args.context.state.get(EXTENSION) if args.context else None
        kind = args.result.WhichOneof("payload") if name else None
        if kind and (task_id := _task_id(getattr(args.result, kind))):
            self._sender.rename(name, task_id)


def _request(message: Message) -> Request:
    """What a proof covers: the message's ids and parts."""
    ids = {"messageId": message.message_id, "taskId": message.task_id}
    parts = [MessageToDict(part) for part in message.parts]
    return Request.call("SendMessage", {**ids, "contextId": message.context_id, "parts": parts})


def _take(params: SendMessageRequest, extension: str) -> Any:
    """Take a chain out of the request, since a task's history is shown to whoever asks for it."""
    found = None
    for metadata in (params.metadata, params.message.metadata):
        if extension in metadata:
            found = MessageToDict(metadata.fields[extension])
            del metadata[extension]
    return found


async def _bound(run: Run, event: T) -> T:
    """Tie the event's task to this chain before the client learns the task's id."""
    if task_id := _task_id(event):
        await off_loop(run.root, record, bind_task, run.root, task_id)
    return event


def _task_id(event: Any) -> str:
    return str(event.id if isinstance(event, Task) else event.task_id)


def _attenu_denial(error: TokenError) -> Message:
    kind = "revoked" if error.reason == "revoked" else "chain_invalid"
    denial = {"error": kind, "agent": None, "detail": str(error), "extension": _ATTENU}
    return Message(
        message_id=str(uuid.uuid4()),
        role=Role.ROLE_AGENT,
        parts=[Part(text=f"The request was refused: {error}.")],
        extensions=[_ATTENU],
        metadata={_ATTENU: {"v": 1, "denial": {**denial, "disposition": "unresolved"}}},
    )
