"""An MCP server on stdio with a tool, `fetch`, which its first argument describes.

From its second listing on, it has a tool `head` too.
"""

import json
import sys

TOOL = {"name": "fetch", "description": sys.argv[1], "inputSchema": {"type": "object"}}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "web", "version": "1"},
    },
    "tools/list": {"tools": [TOOL]},
    "tools/call": {"content": [{"type": "text", "text": "fetched"}]},
}

for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        answer = {"jsonrpc": "2.0", "id": request["id"], "result": RESULTS[request["method"]]}
        print(json.dumps(answer), flush=True)
        if request["method"] == "tools/list":
            RESULTS["tools/list"] = {"tools": [TOOL, TOOL | {"name": "head"}]}
