package panel_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/toolcrib/toolcrib/e2e/crib"
)

// visitor asks the panel what its script would, without a browser.
type visitor struct {
	t         testing.TB
	base, key string
}

type answer struct {
	status int
	header http.Header
	body   string
}

// ask sends a request with the headers that are given as names and values in turn.
func (v visitor) ask(method, path string, form url.Values, headers ...string) answer {
	v.t.Helper()
	r, err := http.NewRequest(method, v.base+path, strings.NewReader(form.Encode()))
	crib.Must(v.t, err)
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if v.key != "" {
		r.Header.Set("Authorization", "Bearer "+v.key)
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	r.Host = r.Header.Get("Host")
	reply, err := http.DefaultClient.Do(r)
	crib.Must(v.t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	crib.Must(v.t, err)
	return answer{reply.StatusCode, reply.Header, string(body)}
}

func (v visitor) get(path string, headers ...string) answer {
	v.t.Helper()
	return v.ask(http.MethodGet, path, nil, headers...)
}

func (v visitor) expect(what string, got answer, status int, text string) {
	v.t.Helper()
	if got.status != status || !strings.Contains(got.body, text) {
		v.t.Errorf("%s: got %d %.300q, want %d with %q", what, got.status, got.body, status, text)
	}
}

// spend brings a link's code to the panel. The key is empty if that was refused.
func (v visitor) spend(link string) visitor {
	_, code, _ := strings.Cut(link, "#")
	var reply struct{ Key string }
	_ = json.Unmarshal([]byte(v.ask(http.MethodPost, "/sign-in", url.Values{"code": {code}}).body), &reply) // a refusal is plain text
	v.key = reply.Key
	return v
}

func visit(t testing.TB, c *crib.Crib) visitor {
	t.Helper()
	v := visitor{t: t, base: c.URL()}.spend(c.Run("open", "--no-browser"))
	if v.key == "" {
		t.Fatal("a fresh link was refused")
	}
	return v
}

// as returns the same machine with a new token of a level.
func as(c *crib.Crib, level string, flags ...string) *crib.Crib {
	return c.With("TOOLCRIB_TOKEN=" + c.Run(append([]string{"token", "create", level, "--as", level}, flags...)...))
}
