const assert = require("node:assert");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { SSEClientTransport } = require("@modelcontextprotocol/sdk/client/sse.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
const { ElicitRequestSchema } = require("@modelcontextprotocol/sdk/types.js");

async function visit(transport) {
  const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {} } });
  client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: { username: "ann" } }));
  await client.connect(transport);
  assert((await client.listTools()).tools.some((tool) => tool.name === "test_simple_text"));
  const steps = [];
  await client.callTool({ name: "test_tool_with_progress" }, undefined, { onprogress: (at) => steps.push(at.progress) });
  assert.deepEqual(steps, [0, 50, 100]);
  console.log((await client.callTool({ name: "test_elicitation", arguments: { message: "Who?" } })).content[0].text);
  await client.close();
}

const url = new URL(process.argv[2]);
visit(new StreamableHTTPClientTransport(url)).then(() => visit(new SSEClientTransport(url)));
