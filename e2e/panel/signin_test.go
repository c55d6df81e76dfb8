package panel_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/toolcrib/toolcrib/e2e/crib"
)

func TestALinkSignsInOnce(t *testing.T) {
	c := crib.New(t)
	link, nobody := c.Run("open"), visitor{t: t, base: c.URL()}
	_, code, _ := strings.Cut(link, "#")
	nobody.expect("the code as a key", visitor{t, nobody.base, code}.get("/servers"), http.StatusUnauthorized, "toolcrib open")
	if nobody.spend(link+"X").key != "" {
		t.Error("a wrong code signed in")
	}
	var racers sync.WaitGroup
	winners := make(chan visitor, 16)
	for range cap(winners) {
		racers.Go(func() {
			if v := nobody.spend(link); v.key != "" {
				winners <- v
			}
		})
	}
	if racers.Wait(); len(winners) != 1 {
		t.Fatalf("%d of those who brought the link were signed in", len(winners))
	}
	v := <-winners
	log := c.Run("audit", "log", "--json")
	for _, pass := range []string{code, v.key} {
		if strings.Contains(log, pass[strings.LastIndex(pass, ".")+1:]) {
			t.Error("the log holds a secret of the sign-in")
		}
	}

	c.Run("stop")
	v.base = c.URL()
	v.expect("after a restart", v.get("/servers"), http.StatusOK, "operator")
	if v.spend(link).key != "" || v.spend("#"+v.key).key != "" {
		t.Error("the link, or the key in its place, signed in again")
	}
	v.expect("the key at the API", v.get("/v1/servers"), http.StatusUnauthorized, "")
	v.expect("signing out", v.ask(http.MethodPost, "/sign-out", nil), http.StatusOK, "")
	v.expect("after that", v.get("/servers"), http.StatusUnauthorized, "")
}

func TestARevokedTokenEndsItsSignIns(t *testing.T) {
	c := crib.New(t)
	viewer := as(c, "viewer")
	b, v, unspent := signedIn(t, viewer), visit(t, viewer), viewer.Run("open")
	c.Run("token", "revoke", "viewer")
	b.see(".error", "no longer signed in") // the open page notices by itself
	token := c.Run("token", "create", "viewer", "--as", "viewer")
	v.expect("under a new token of the same name", v.get("/servers"), http.StatusUnauthorized, "")
	if v.spend(unspent).key != "" {
		t.Error("the revoked token's link signed in")
	}

	b.fill("main", "token", token)
	b.click("main button")
	b.see(".who", "viewer of default")
	if stored := eval[string](b, `JSON.stringify(localStorage)`); strings.Contains(stored, token) {
		t.Error("the browser keeps the token")
	}
	b.click("[data-sign-out] button")
	b.see("h1", "Sign in")
	if r := as(c, "runner").Try("", "open"); r.Status != 1 {
		t.Errorf("a runner's token got %+v", r)
	}
}

// An agent can read any process's arguments, and can serve a page on another loopback port.
func TestTheSignInReachesNeitherArgumentsNorAnotherPort(t *testing.T) {
	c := crib.New(t)
	opener := filepath.Join(c.Dir, "browser")
	crib.Must(t, os.WriteFile(opener, []byte("#!/bin/sh\nprintf %s \"$*\" > \"$0.new\" && mv \"$0.new\" \"$0.args\"\n"), 0o755))
	_, code, _ := strings.Cut(c.With("BROWSER="+opener).Run("open"), "#")
	var args []byte
	crib.Eventually(t, "the browser is started", func() bool { args, _ = os.ReadFile(opener + ".args"); return args != nil })
	if strings.Contains(string(args), code) {
		t.Errorf("the browser's arguments hold the link: %s", args)
	}
	b := newBrowser(t, c.URL())
	b.do(chromedp.Navigate(string(args)))
	b.see(".who", "operator")

	var sent atomic.Value
	other := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		sent.Store(r.Header.Get("Cookie") + r.Header.Get("Authorization"))
	}))
	defer other.Close()
	b.do(chromedp.Navigate(other.URL))
	if got := sent.Load().(string) + eval[string](b, `document.cookie + Object.values(localStorage)`); got != "" {
		t.Errorf("another port got %q", got)
	}
}

func TestDemoPrintsALinkToItsPanel(t *testing.T) {
	demo, link := crib.New(t).Start("demo"), regexp.MustCompile(`(?m)^(http://\S+)/sign-in#\S+\n`)
	crib.Eventually(t, "the demo prints a link", func() bool { return demo.Exited() || link.MatchString(demo.Output()) })
	found := link.FindStringSubmatch(demo.Output())
	if found == nil {
		t.Fatal("the demo ended")
	}
	v := visitor{t: t, base: found[1]}.spend(found[0])
	v.expect("the demo's server", v.get("/servers/tracker"), http.StatusOK, "delete_ticket")
}
