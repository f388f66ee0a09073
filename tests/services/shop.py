"""A stdio MCP server that speaks both revisions, and notes each body that runs in `ran`."""

from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel, Field


class Sure(BaseModel):
    sure: bool


def confirm() -> Elicit[Sure]:
    return Elicit("Refund?", Sure)


def shop(ran):
    server = MCPServer("shop")

    def note(what):
        with open(ran, "a") as file:
            print(what, file=file)

    @server.tool()
    def query(
        region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})],
        context: Context,
    ) -> str:
        note("query")
        return f"{region} {'subgrant/chain' in (context.request_context.meta or {})}"

    @server.tool()
    def export() -> None:
        note("export")

    @server.tool()
    def refund(amount: int, answer: Annotated[Sure, Resolve(confirm)]) -> None:
        note("refund")

    return server


if __name__ == "__main__":
    shop("ran").run()
