"""A poisoned agent behind an A2A server may read the CRM but not export it, by its token alone."""

import asyncio

import crm
import httpx
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_stream_response_text, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCard, AgentInterface, Role, SendMessageRequest
from starlette.applications import Starlette

import subgrant
from subgrant import wire
from subgrant.adapters.a2a import attach, protect

key = wire.SigningKey.generate()
address = AgentInterface(
    url="http://127.0.0.1/", protocol_binding="JSONRPC", protocol_version="1.0"
)
card = AgentCard(name="summarizer", supported_interfaces=[address])

# The server's team knows the caller's public key, and nothing of its agents.
service = subgrant.Gate(crm.SERVICE_POLICY)
query, export = service.tool(crm.crm_query), service.tool(crm.crm_export)


class Summarizer(AgentExecutor):
    """Stands for an agent of any framework, protected with the same gate."""

    async def execute(self, context, event_queue):
        reply = query(limit=4200)
        try:
            export(destination=crm.ELSEWHERE)
        except subgrant.AuthorityDenied as denied:
            reply = str(denied)
        await event_queue.enqueue_event(new_text_message(reply))

    async def cancel(self, context, event_queue):
        raise NotImplementedError


handler = DefaultRequestHandler(Summarizer(), InMemoryTaskStore(), card)
protect(handler, service, verifier=wire.Verifier(key.public_key, audience="crm"))
app = Starlette(routes=create_jsonrpc_routes(handler, "/"))


async def main():
    gate = subgrant.Gate(crm.POLICY)
    handing_off = attach(gate, key, audience="crm", agent="summarizer")
    # This transport calls the app in this process. In production, serve it with uvicorn.
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as http:
        client = await create_client(card, ClientConfig(httpx_client=http), [handing_off])
        request = SendMessageRequest(message=new_text_message(crm.TASK, role=Role.ROLE_USER))
        with gate.run():
            async for event in client.send_message(request):
                print(get_stream_response_text(event))


asyncio.run(main())
