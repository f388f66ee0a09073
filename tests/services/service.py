"""The process of B or C: `python -m services.service NAME FOLDER SOCKET URL_A URL_B URL_C`."""

import json
import socket
import sys
from pathlib import Path

from starlette.responses import PlainTextResponse
from starlette.routing import Route

from subgrant import AuthorityDenied, Gate, wire
from subgrant.adapters.a2a import attach

from . import hosting

REFUND = {"scope": "pay.refund", "context": {"spend": {"arg": "amount"}}}
TOOLS = {"query": "crm.read", "export": "crm.export", "refund": REFUND}
EVERYTHING = ["crm.*", "pay.refund"]


def policy(root, **agents):
    return {"version": 1, "root": root, "tools": TOOLS, "agents": agents}


def status_route(gate, key, url, ttl=60):
    def listed(request):
        run = request.path_params["run"]
        return PlainTextResponse(
            wire.status_list(gate, key, url + "/status/{run}", run=run, ttl=ttl),
            media_type="application/statuslist+jwt",
        )

    return Route("/status/{run}", listed)


def main(name, folder, descriptor, *urls):
    folder, url = Path(folder), dict(zip("abc", urls, strict=True))
    key = wire.SigningKey.load(folder / f"{name}.key")
    asked_of_c = {"scopes": ["crm.read", "pay.refund"], "budgets": {"spend": 30}}
    agents = {"b": {"scopes": EVERYTHING, "delegates": ["c"]}, "c": asked_of_c}
    gate = Gate(
        policy(name, **(agents if name == "b" else {"c": {"scopes": EVERYTHING}})), folder / name
    )

    def tool(tool_name):
        def body(**args):
            with (folder / "ran").open("a") as ran:
                print(name, tool_name, file=ran)

        return gate.tool(tool_name)(body)

    onward = {"holder": folder / "c.pub", "status_url": url["b"] + "/status/{run}"}
    to_c = attach(gate, key, audience="c", **onward)

    async def work(context, queue):
        verdicts = []
        for tool_name, args in json.loads(context.get_user_input()):
            try:
                if tool_name == "c":
                    verdicts.append(await hosting.send(url["c"], json.dumps(args), to_c))
                else:
                    verdicts.append(tool(tool_name)(**args) or "ran")
            except AuthorityDenied as denied:
                verdicts.append(denied.decision.reasons[0].code)
        return " ".join(verdicts)

    lists = [url["a"] + "/status/", url["b"] + "/status/"]
    verifier = wire.Verifier(
        folder / "a.pub", audience=name, own_key=key.public_key, status_urls=lists
    )
    app = hosting.agent_app(
        work, url[name], gate, status_route(gate, key, url[name]), verifier=verifier
    )
    hosting.server_of(app).run([socket.socket(fileno=int(descriptor))])


if __name__ == "__main__":
    main(*sys.argv[1:])
