package connections_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/tidwall/gjson"

	"github.com/toolcrib/toolcrib/e2e/crib"
	"github.com/toolcrib/toolcrib/e2e/peers"
)

// serveRegistry serves entries as an MCP registry does, one to a page. The last of a name is its latest.
func serveRegistry(t *testing.T, entries ...string) string {
	find := func(name, version string) (found string) {
		for _, e := range entries {
			if gjson.Get(e, "name").Str == name && (version == "latest" || gjson.Get(e, "version").Str == version) {
				found = fmt.Sprintf(`{"server":%s,"_meta":{"io.modelcontextprotocol.registry/official":{"status":%q}}}`, e, gjson.Get(e, "status").Str)
			}
		}
		return found
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v0.1/servers", func(w http.ResponseWriter, r *http.Request) {
		next := ""
		for _, e := range entries {
			if name := gjson.Get(e, "name").Str; strings.Contains(name, r.FormValue("search")) && name > r.FormValue("cursor") && (next == "" || name < next) {
				next = name
			}
		}
		fmt.Fprintf(w, `{"servers":[%s],"metadata":{"nextCursor":%q}}`, find(next, r.FormValue("version")), next)
	})
	mux.HandleFunc("GET /v0.1/servers/{name}/versions/{version}", func(w http.ResponseWriter, r *http.Request) {
		if found := find(r.PathValue("name"), r.PathValue("version")); found != "" {
			fmt.Fprint(w, found)
		} else {
			http.NotFound(w, r)
		}
	})
	registry := httptest.NewServer(mux)
	t.Cleanup(registry.Close)
	return "TOOLCRIB_MCP_REGISTRY=" + registry.URL
}

const tideKey = "tide-key-8841"

// tide is an entry with a package of each kind, at the given index.
func tide(version, index string) string {
	inputs := `"identifier":"tide","version":"` + version + `","registryBaseUrl":"` + index + `","transport":{"type":"stdio"},"environmentVariables":[
		{"name":"TIDE_KEY","description":"From your account page","isRequired":true,"isSecret":true},
		{"name":"UNITS","isRequired":true,"choices":["metres","feet"]},{"name":"PORT_NAME"}]`
	return `{"name":"test.acme/tide-mcp","description":"Tide tables","version":"` + version + `",
		"packages":[{"registryType":"npm",` + inputs + `},{"registryType":"pypi",` + inputs + `}]}`
}

func TestSearchListsWhatMatches(t *testing.T) {
	t.Parallel()
	c := crib.New(t).With(serveRegistry(t, tide("1.0.0", ""), tide("2.0.0", ""),
		`{"name":"test.old/tide","version":"0.1.0","status":"deprecated","description":"Clears \u001b[2J the screen","remotes":[{"type":"sse","url":"https://tide.invalid"}]}`,
		`{"name":"test.bad/tide","version":"0.1.0","status":"deleted"}`, `{"name":"test.acme/wind","version":"1.0.0"}`))
	const want = `NAME                VERSION  VIA        DESCRIPTION
test.acme/tide-mcp  2.0.0    npm, pypi  Tide tables
test.old/tide       0.1.0    remote     (deprecated) Clears \x1b[2J the screen`
	if got := c.Run("mcp", "search", "Tide"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if got := gjson.Get(c.Run("mcp", "search", "acme", "tide", "--json"), "#.name").Raw; got != `["test.acme/tide-mcp"]` {
		t.Errorf("two words found %s", got)
	}
	wantIn(t, c.Try("", "mcp", "search", "tide", "--limit", "1").Stderr, "there are more")
	wantIn(t, c.Try("", "mcp", "search", "nothing").Stderr, "no server matches")
	wantRefusal(t, c, "three letters", "mcp", "search", "ab")
	wantRefusal(t, c, "has withdrawn", "mcp", "install", "test.bad/tide", "--yes")
	wantRefusal(t, c, "has no server", "mcp", "install", "test.acme/none", "--yes")
}

func TestInstalledPackagesRunAtTheirPinnedVersion(t *testing.T) {
	t.Parallel()
	peers.RequireOffline(t)
	index := servePackages(t, "1.0.0", "2.0.0")
	c := crib.New(t).With(serveRegistry(t, tide("1.0.0", index), tide("2.0.0", index)))
	c = c.With("PATH=" + strings.Join([]string{peers.Node24.BinDir(t), peers.UV.BinDir(t), "/usr/bin", os.Getenv("PATH")}, ":"))
	for way, command := range map[string]string{"npm": "npx -y --registry=" + index, "pypi": "uvx --default-index=" + index + "/simple"} {
		shown := c.Run("mcp", "install", "test.acme/tide-mcp@1.0.0", "--via", way, "--name", way, "--yes", "--timeout", "2m",
			"--input", "TIDE_KEY="+tideKey, "--input", "UNITS=feet")
		wantIn(t, shown, command+" tide@1.0.0", "TIDE_KEY=${secret:"+way+"-tide-key}")
		wantNowhere(t, c, []string{tideKey}, shown)
	}
	a, log := execAgent(t, c)
	for _, way := range []string{"npm", "pypi"} {
		if got, err := a.call(way, "about", nil); got != fmt.Sprint("1.0.0 feet ", len(tideKey)) {
			t.Errorf("%s said %q, %v\n%s", way, got, err, log())
		}
	}
}

func TestInstallChangesNothingUntilAllIsAgreed(t *testing.T) {
	t.Parallel()
	c := crib.New(t).With(serveRegistry(t, tide("2.0.0", "")))
	install := []string{"mcp", "install", "test.acme/tide-mcp"}
	answered := append(install, "--input", "TIDE_KEY="+tideKey, "--input", "UNITS=feet")
	wantIn(t, c.Run(append(install, "--dry-run")...), "npx -y tide@2.0.0", "TIDE_KEY (required; secret): From your account page", "PORT_NAME (optional)")
	wantRefusal(t, c, "the server needs TIDE_KEY, UNITS", append(install, "--yes")...)
	wantRefusal(t, c, "add --yes", answered...)
	wantRefusal(t, c, "no connection", append(answered, "--yes", "--connection", "none", "--token-env", "TOKEN")...)
	if left := c.Run("mcp", "list", "--json") + c.Run("secret", "list", "--json"); left != "[][]" {
		t.Errorf("this was left: %s", left)
	}
}

func TestInstallOfARemoteServerFromAFile(t *testing.T) {
	t.Parallel()
	c, keys := crib.New(t), make(chan string, 10)
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		keys <- r.URL.Path + " " + r.Header.Get("Authorization")
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer remote.Close()
	crib.Must(t, os.WriteFile(filepath.Join(c.Dir, "server.json"), []byte("\ufeff"+`{"name":"test.acme/tide","version":"1.0.0",`+"\r\n"+`"remotes":[{"type":"streamable-http",
		"url":"`+remote.URL+`/{region}/mcp","variables":{"region":{"default":"eu"}},
		"headers":[{"name":"Authorization","value":"Bearer {key}","isRequired":true,"isSecret":true}]}]}`), 0o600))
	c.Pipe(tideKey, "secret", "set", "mine")
	c.Run("mcp", "install", "server.json", "--yes", "--input", "key=${secret:mine}", "--role", "sailor", "--allow", "get_*")
	wantIn(t, c.Run("mcp", "list"), "sailor", "get_*")
	if c.Try("", "mcp", "test", "tide"); len(keys) == 0 || <-keys != "/eu/mcp Bearer "+tideKey {
		t.Error("the server did not get the key at its address")
	}
}

func TestInstallAsksAtATerminal(t *testing.T) {
	t.Parallel()
	c := crib.New(t).With(serveRegistry(t, tide("2.0.0", "")))
	c.URL()
	cmd := c.Command("mcp", "install", "test.acme/tide-mcp")
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 200})
	crib.Must(t, err)
	defer terminal.Close()
	var screen strings.Builder
	for _, step := range [][2]string{{"Enter TIDE_KEY: ", tideKey}, {"Enter UNITS: ", "fathoms"}, {"Enter UNITS: ", "feet"}, {"[y/N] ", "y"}, {"registered tide", ""}} {
		for from := screen.Len(); !strings.HasSuffix(screen.String()[from:], step[0]); {
			if _, err := io.CopyN(&screen, terminal, 1); err != nil {
				t.Fatalf("%q never came:\n%s", step[0], &screen)
			}
		}
		fmt.Fprint(terminal, step[1]+"\r")
	}
	crib.Must(t, cmd.Wait())
	before, after, _ := strings.Cut(screen.String(), "Enter TIDE_KEY")
	wantIn(t, before, "npx -y tide@2.0.0")
	wantIn(t, after, "does not fit: give one of metres, feet", "stored the secret tide-key")
	wantIn(t, c.Run("mcp", "show", "tide"), "${secret:tide-key}")
	wantNowhere(t, c, []string{tideKey}, screen.String())
}
