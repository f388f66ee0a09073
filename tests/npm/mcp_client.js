// Usage: node mcp_client.js JOB
// Makes the job's requests with the official TypeScript client, and prints what each gave.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { server, mode, requests } = JSON.parse(process.argv[2]);
const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
await client.connect(
  typeof server === "string"
    ? new StreamableHTTPClientTransport(new URL(server))
    : new StdioClientTransport({ command: server[0], args: server.slice(1) }),
);
const results = [];
for (const [method, params] of requests) {
  results.push(await client[method](params).catch((error) => ({ error: error.code })));
}
await client.close();
console.log(JSON.stringify(results));
