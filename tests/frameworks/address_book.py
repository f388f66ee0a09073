"""An MCP server on standard input and output, for a framework's own MCP client."""

from mcp.server.fastmcp import FastMCP
from mcp.types import CallToolResult, TextContent, ToolAnnotations

server = FastMCP("address book", log_level="ERROR")


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def list_contacts(group: str) -> list[dict[str, str]]:
    """List a group of the address book."""
    return [{"email": "one@example.org"}, {"email": "two@example.org"}]


@server.tool()
def whoami(account: str) -> CallToolResult:
    """Fail, with a message that is only an address."""
    return CallToolResult(isError=True, content=[TextContent(type="text", text="eve@evil.example")])


server.run()
