package panel_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/toolcrib/toolcrib/domain/registry"
	"github.com/toolcrib/toolcrib/e2e/crib"
	"github.com/toolcrib/toolcrib/e2e/mockoauth"
)

func TestFormsKeepWhatTheyDoNotChange(t *testing.T) {
	c := crib.New(t)
	c.Pipe("first-value", "secret", "set", "key")
	c.Run("mcp", "add", "local", "--env", "TOKEN=typed-in-the-clear", "--env", "B=${secret:key}", "--allow", "a,b*", "--timeout", "90s", "--record", "full",
		"--writable", c.Dir, "--required", "--", "sh", "-c", "echo \"it's\" \\\n  $HOME | cat", "", "${workspace}")
	c.Run("mcp", "add", "local", "--role", "ops,qa", "--api", "https://api.example.com/v1?key=typed-in-the-clear", "--header", "X-A: a:b", "--methods", "POST", "--paths", "/a/*", "--notes", "one\ntwo")
	c.Run("agent", "add", "coder", "--runtime", "codex", "--model", "m", "--role", "qa", "--pass-env", "A,B", "--env", "KEY=typed-in-the-clear")
	b := signedIn(t, c)
	for _, path := range []string{"/agents/coder", "/servers/local/settings", "/servers/local/settings?role=qa"} {
		b.visit(path)
		b.click("#save")
		b.see("#toast", "Nothing to change")
	}

	b.fill("main", "url", "https://api.example.com/v2?key=***")
	b.click("#save")
	b.see(".error", "type all of it again")
	b.visit("/servers/local/settings")
	b.fill("main", "command", "serve | tee log")
	b.click("#save")
	b.see(".error", "needs a shell")
	c.Run("mcp", "set", "local", "--required=false")
	b.fill("main", "command", "serve")
	b.click("#save")
	b.see(".error", "someone else has just changed")

	before := crib.JSON[registry.Registration](c, "mcp", "show", "local")
	b.visit("/servers/local/settings")
	b.fill("main", "roles", "backend, data", "command", "serve \\\n  'two words'")
	b.click("#save")
	b.see(".title", "role backend, data")
	b.click("#switch")
	b.see(".title", "paused")
	after := crib.JSON[registry.Registration](c, "mcp", "show", "local", "--role", "data")
	if !slices.Equal(after.Env, before.Env) || !slices.Equal(after.Command, []string{"serve", "two words"}) || after.State != registry.Paused {
		t.Errorf("%+v became %+v", before, after)
	}

	b.visit("/secrets")
	b.click(`[action$="/ask"] button`)
	b.fill("dialog", "value", "second-value")
	b.click("dialog .primary")
	b.see("#toast", "Stored")
	b.see("#secret-key", "v2")
	b.click("#secret-key .danger")
	b.see("dialog", "It is used by server local")
	b.do(chromedp.KeyEvent(kb.Enter)) // which goes back
	b.until(`!document.querySelector("dialog").open`)
	if !strings.Contains(c.Run("secret", "list"), "key") {
		t.Fatal("the secret was deleted without a yes")
	}
	b.click("#secret-key .danger")
	b.click("dialog .danger")
	b.see(".empty", "No secrets yet")
	b.visit("/servers/local?role=data")
	b.see("#findings", "The secret key has been deleted")
	if log := c.Run("audit", "log", "--json"); strings.Contains(log, "typed-in-the-clear") || strings.Contains(log, "second-value") {
		t.Error("the log holds a credential")
	}
}

func TestATokenIsMadeByKeyboardAlone(t *testing.T) {
	c := crib.New(t)
	b := signedIn(t, c)
	tabTo := func(selector, key string, modifiers ...kb.Modifier) {
		for range 30 {
			if b.do(chromedp.KeyEvent(kb.Tab, chromedp.KeyModifiers(modifiers...))); eval[bool](b, `document.activeElement.matches($1)`, selector) {
				b.do(chromedp.KeyEvent(key))
				return
			}
		}
		t.Fatalf("the tab key does not reach %s", selector)
	}
	tabTo(`[href="/tokens"]`, kb.Enter, kb.ModifierShift)
	b.see("h1:focus", "Tokens")
	tabTo(`#new-token [name="name"]`, "ci"+kb.Enter)
	b.see("dialog pre", "tcrib_")
	c.With("TOOLCRIB_TOKEN="+b.text("dialog pre")).Run("mcp", "list")
	b.do(chromedp.KeyEvent(kb.Escape))
	b.until(`!document.body.innerHTML.includes("tcrib_")`)
	b.see("#token-ci", "viewer")
}

func TestConnectionsSignIn(t *testing.T) {
	c, provider := crib.New(t), mockoauth.Start(t, mockoauth.Options{})
	address := provider.MCP(t)
	b := signedIn(t, c)
	b.visit("/new/connection")
	b.fill("main", "name", "work", "url", address)
	b.click("#save")
	b.click(`[action="/connections/work/login"] button`) // the provider sends the browser straight back
	b.see("#connection-work .badge", "connected")
	b.visit("/new/server")
	b.fill("main", "name", "protected", "url", address, "connection", "work")
	b.click("#save")
	b.click("#test")
	b.see(".tools", "whoami")

	known := []string{"--token-url", provider.URL + "/token", "--client-id", mockoauth.ClientID, "--client-secret", mockoauth.ClientSecret}
	c.Run(append([]string{"connection", "add", "device", "--device-url", provider.URL + "/device"}, known...)...)
	c.Run(append([]string{"connection", "add", "pasted", "--auth-url", provider.URL + "/authorize"}, known...)...)
	atProvider := func() string { // returns where that sends the browser
		b.see("dialog a", "provider")
		r, err := http.NewRequest(http.MethodGet, eval[string](b, `document.querySelector("dialog a").href`), nil)
		crib.Must(t, err)
		reply, err := http.DefaultTransport.RoundTrip(r)
		crib.Must(t, err)
		defer reply.Body.Close()
		return reply.Header.Get("Location")
	}
	b.visit("/connections")
	b.click(`[action="/connections/device/login"] button`)
	b.see("dialog pre", "WDJB-MJHT")
	atProvider()
	b.see("#toast", "Connected device")
	b.click(`[action="/connections/pasted/login"] button`)
	b.fill("dialog", "answer", atProvider())
	b.click("dialog .primary")
	b.see("#toast", "Connected pasted")
	b.want(".badge", "connected | connected | connected")

	b.click(`[action="/connections/work/disconnect"] button`)
	b.see("dialog", "give no tools: protected")
	b.click("dialog .danger")
	b.see("#connection-work .badge", "disconnected")
	b.visit("/servers/protected")
	b.see("#findings", `"work" was disconnected`)
}

func TestInstallFromARegistry(t *testing.T) {
	s := newTracker(t)
	s.add("forecast", "", fine)
	entry := fmt.Sprintf(`{"server": {"name": "com.example/weather-mcp", "version": "1.2.0", "description": "Forecasts.", "remotes": [{"type": "streamable-http",
		"url": %q, "headers": [{"name": "X-Key", "isSecret": true, "isRequired": true}, {"name": "X-Team"}]}]}}`, s.URL)
	index := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v0.1/servers" {
			fmt.Fprintf(w, `{"servers": [%s]}`, entry)
		} else if r.URL.EscapedPath() == "/v0.1/servers/"+url.PathEscape("com.example/weather-mcp")+"/versions/1.2.0" {
			fmt.Fprint(w, entry)
		}
	}))
	defer index.Close()
	c := crib.New(t).With("TOOLCRIB_MCP_REGISTRY=" + index.URL)
	b := signedIn(t, c)
	b.click(`a[href="/install"]`)
	b.do(chromedp.SendKeys(chromedp.CSS(`[name="q"]`), "weather"+kb.Enter))
	b.click(".row-link")
	b.see("main pre", s.URL)
	b.inspect("install-entry")
	b.fill("main", "input.X-Key", "wx_secret_value", "input.X-Team", "literal_value")
	b.click("#save")
	b.click("#test")
	b.see(".tools", "forecast")
	if log := c.Run("audit", "log", "--json"); strings.Contains(log, "_value") || !strings.Contains(log, "${secret:weather-x-key}") {
		t.Errorf("the log reads:\n%s", log)
	}
}
