// The conformance CLI can be given no header. Preloaded, this points it at the attempt's one
// server and adds the attempt's token to each request.
import { subscribe } from "node:diagnostics_channel";
import { readFileSync } from "node:fs";

const [server] = Object.values(JSON.parse(readFileSync(process.env.TOOLCRIB_MCP_CONFIG)).mcpServers);
const token = server.headers.Authorization;

process.argv.push("--url", server.url);
subscribe("undici:request:create", ({ request }) => request.addHeader("Authorization", token));
subscribe("http.client.request.created", ({ request }) => request.setHeader("Authorization", token));
