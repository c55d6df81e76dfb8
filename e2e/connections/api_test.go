package connections_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/toolcrib/toolcrib/e2e/agents"
	"github.com/toolcrib/toolcrib/e2e/crib"
	"github.com/toolcrib/toolcrib/e2e/mockmodel"
	"github.com/toolcrib/toolcrib/e2e/mockoauth"
)

const order = `{"id":9007199254740993,"item":"left-handed spanner"}`

// shop is a REST API behind OAuth. Its /v2/me echoes the token, as many APIs' error pages do.
type shop struct {
	mu      sync.Mutex
	bearers []string
}

func (s *shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.bearers = append(s.bearers, r.Header.Get("Authorization"))
	s.mu.Unlock()
	switch r.Method + " " + r.URL.Path {
	case "GET /v2/orders/1":
		w.Header().Set("Link", `</v2/orders/2>; rel="next"`)
		fmt.Fprint(w, order)
	case "POST /v2/orders":
		w.WriteHeader(http.StatusCreated)
		_, _ = io.Copy(w, r.Body)
	case "GET /v2/orders/old":
		http.Redirect(w, r, "/v2/orders/1", http.StatusFound)
	case "GET /v2/me":
		fmt.Fprint(w, "you sent "+r.Header.Get("Authorization"))
	default:
		w.Header().Set("Retry-After", "7")
		w.WriteHeader(http.StatusTooManyRequests)
	}
}

func (s *shop) received() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.bearers)
}

func addShop(t testing.TB, c *crib.Crib, p *mockoauth.Provider, flags ...string) *shop {
	t.Helper()
	s := new(shop)
	c.Pipe(mockoauth.ClientSecret, "secret", "set", "client")
	c.Run("connection", "add", "acme", "--auth-url", p.URL+"/authorize", "--token-url", p.URL+"/token", "--scope", "read",
		"--client-id", mockoauth.ClientID, "--client-secret", "${secret:client}")
	logIn(t, c, "acme")
	c.Run(append([]string{"mcp", "add", "shop", "--api", p.Protect(t, s) + "/v2", "--connection", "acme"}, flags...)...)
	return s
}

type arguments = map[string]any

func TestAnAPIIsTwoToolsBehindTheProxy(t *testing.T) {
	t.Parallel()
	c, p := crib.New(t), mockoauth.Start(t, mockoauth.Options{})
	s := addShop(t, c, p, "--methods", "post", "--paths", "/orders,/me", "--notes", "Prices are in cents.", "--record", "full")
	a, log := execAgent(t, c)

	wantIn(t, a.must(t, "shop", "describe", nil), "/v2", "GET, HEAD, POST", "/orders, /me", "16 MiB", "Prices are in cents.")
	wantIn(t, a.must(t, "shop", "request", arguments{"path": "/orders/1"}), "HTTP 200", `Link: </v2/orders/2>; rel="next"`, order)
	wantIn(t, a.must(t, "shop", "request", arguments{"method": "POST", "path": "/orders", "body": arguments{"id": 1<<53 + 1}}), "HTTP 201", `{"id":9007199254740993}`)
	wantIn(t, a.must(t, "shop", "request", arguments{"path": "/orders/old"}), "HTTP 302", "Location: /v2/orders/1")
	p.EndAccess()
	echo := a.must(t, "shop", "request", arguments{"path": "/me"})
	wantIn(t, echo, "you sent Bearer ")
	a.mustFail(t, "Retry-After: 7", "shop", "request", arguments{"path": "/orders/busy"})
	for _, refused := range []arguments{
		{"method": "DELETE", "path": "/orders/1"}, {"path": "/customers"}, {"path": "/orders/%2e%2e/%2e%2e/admin"},
		{"path": "/me", "headers": arguments{"authorization": "Bearer mine"}},
	} {
		a.mustFail(t, "not sent", "shop", "request", refused)
	}
	a.exit()

	if got := len(s.received()); got != 5 {
		t.Errorf("the API got %d requests, want 5", got)
	}
	if usage := crib.JSON[struct{ Calls, Failures int }](c, "mcp", "usage", "shop"); usage.Calls != 10 || usage.Failures != 5 {
		t.Errorf("usage is %+v", usage)
	}
	wantNowhere(t, c, p.Issued(), echo, log(), c.Run("run", "timeline", a.run, "--json"))
}

func TestAMissingScopeIsAskedForAtTheNextLogin(t *testing.T) {
	t.Parallel()
	c, p := crib.New(t), mockoauth.Start(t, mockoauth.Options{})
	addShop(t, c, p)
	a, log := execAgent(t, c)
	privileged := arguments{"path": "/me?scope=admin"}
	a.mustFail(t, "HTTP 403", "shop", "request", privileged)
	a.exit()
	wantIn(t, log(), `a call needs the scope "admin": 'toolcrib connection login acme' asks for it`)
	wantIn(t, c.Run("connection", "list"), "a server wants admin")

	wantIn(t, logIn(t, c, "acme"), "scope=read+admin")
	a, _ = execAgent(t, c)
	a.must(t, "shop", "request", privileged)
}

func TestOpenCodeUsesAnAPIWithoutItsToken(t *testing.T) {
	t.Parallel()
	c, p := crib.New(t), mockoauth.Start(t, mockoauth.Options{})
	model := mockmodel.Start(t, mockmodel.Call("shop", "request", arguments{"path": "/orders/1"}),
		mockmodel.Call("shop", "request", arguments{"path": "/me"}).After(p.EndAccess),
		mockmodel.Shell(`env; cat "$TOOLCRIB_MCP_CONFIG" "$OPENCODE_CONFIG"`))
	agents.SetUp(t, c, "opencode", model)
	s := addShop(t, c, p, "--required")
	c.Run("agent", "add", "dev", "--runtime", "opencode")
	id := c.Run("run", "start", "--agent", "dev", "--detach", "--timeout", "4m", "Look up the first order.")
	c.Run("run", "wait", id)

	offered := slices.DeleteFunc(model.Requests()[len(model.Requests())-1].Tools, func(tool string) bool { return !strings.HasPrefix(tool, "shop") })
	if slices.Sort(offered); !slices.Equal(offered, []string{"shop_describe", "shop_request"}) {
		t.Errorf("the model was offered %q", offered)
	}
	tokens := p.Issued() // an access token and a refresh token, twice
	if got := s.received(); len(tokens) != 4 || !slices.Equal(got, []string{"Bearer " + tokens[0], "Bearer " + tokens[2]}) {
		t.Errorf("the API received %q of %q", got, tokens)
	}
	texts := []string{c.Run("run", "logs", id), c.Run("run", "timeline", id, "--json"), c.Run("run", "show", id, "--json")}
	wantIn(t, texts[0], order, "you sent Bearer ", mockmodel.Done)
	if !model.Saw("TOOLCRIB_RUN_ID=" + id) {
		t.Error("the model never saw the agent's environment")
	}
	for _, request := range model.Requests() {
		texts = append(texts, request.Body)
	}
	wantNowhere(t, c, append(tokens, mockoauth.ClientSecret), texts...)
}
