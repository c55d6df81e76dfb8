package peers

// Conformance is the official MCP conformance suite; its program is conformance, and needs Node24.
var Conformance = NPM("@modelcontextprotocol/conformance", "0.2.0-alpha.12", Node24)
