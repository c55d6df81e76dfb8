package peers

// The agent CLIs. Each one's program has its runtime's name. OpenClaw needs Node24 on PATH.
var (
	Claude   = NPM("@anthropic-ai/claude-code", "2.1.358")
	Codex    = NPM("@openai/codex", "0.177.4")
	Gemini   = NPM("@google/gemini-cli", "0.72.0")
	OpenCode = NPM("opencode-ai", "1.19.5")
	Copilot  = NPM("@github/copilot", "1.0.102")
	OpenClaw = NPM("openclaw", "2026.9.6", Node24)
)
