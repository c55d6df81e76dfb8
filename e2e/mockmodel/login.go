package mockmodel

import (
	"os"
	"path/filepath"
	"strings"
)

// Name is the model that LogIn chooses.
const Name = "users-choice"

// LogIn makes home the HOME of a user whose CLI for the runtime is set up to use this model: with the key, the address and
// the choice of model kept where that CLI keeps them. It returns the variables that such a user would have as well.
func (m *Model) LogIn(home, runtime string) (env []string, err error) {
	var files map[string]string
	switch runtime {
	case "claude":
		env = []string{"ANTHROPIC_BASE_URL=" + m.URL, "ANTHROPIC_API_KEY=" + Key}
		files = map[string]string{".claude/settings.json": `{"model": "$NAME", "env": {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}}`}
	case "codex":
		files = map[string]string{
			".codex/auth.json": `{"OPENAI_API_KEY": "$KEY"}`,
			".codex/config.toml": `model = "$NAME"
model_provider = "mock"
analytics.enabled = false
[model_providers.mock]
name = "mock"
base_url = "$URL/v1"
requires_openai_auth = true
`,
		}
	case "gemini":
		env = []string{"GOOGLE_GEMINI_BASE_URL=" + m.URL}
		files = map[string]string{
			".gemini/.env": "GEMINI_API_KEY=$KEY\n",
			".gemini/settings.json": `{"model": {"name": "$NAME"}, // as people keep it
"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false}}`,
		}
	case "opencode":
		env = []string{"OPENCODE_DISABLE_MODELS_FETCH=1"}
		files = map[string]string{
			".local/share/opencode/auth.json": `{"mock": {"type": "api", "key": "$KEY"}}`,
			".config/opencode/opencode.jsonc": `{"$schema": "https://opencode.ai/config.json", "model": "mock/$NAME",
"provider": {"mock": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "$URL/v1"}, "models": {"$NAME": {}, "other": {}}}}}`,
		}
	case "copilot":
		env = []string{"COPILOT_OFFLINE=true", "COPILOT_PROVIDER_BASE_URL=" + m.URL + "/v1", "COPILOT_PROVIDER_API_KEY=" + Key, "COPILOT_MODEL=" + Name}
	case "openclaw":
		files = map[string]string{
			".openclaw/openclaw.json": `{agents: {defaults: {model: {primary: 'mock/$NAME'}}}, models: {$include: './models.json5'}}`,
			".openclaw/models.json5": `{providers: {mock: {baseUrl: '$URL/v1', apiKey: '$KEY', api: 'openai-completions',
models: [{id: '$NAME', name: '$NAME'}, {id: 'other', name: 'other'}]}}}`,
		}
	}
	fill := strings.NewReplacer("$URL", m.URL, "$KEY", Key, "$NAME", Name)
	for name, content := range files {
		path := filepath.Join(home, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return nil, err
		}
		if err := os.WriteFile(path, []byte(fill.Replace(content)), 0o600); err != nil {
			return nil, err
		}
	}
	return env, nil
}
