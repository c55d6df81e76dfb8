package panel_test

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/toolcrib/toolcrib/domain/calls"
	"github.com/toolcrib/toolcrib/e2e/crib"
	"github.com/toolcrib/toolcrib/projections/runs"
)

func TestPagingSkipsAndRepeatsNothing(t *testing.T) {
	c := crib.New(t)
	for _, name := range []string{"tracker", "docs"} {
		c.Run("mcp", "add", name, "--", "true")
	}
	shipDay(t, c)
	v, id := visit(t, c), crib.JSON[[]runs.Summary](c, "run", "list")[0].ID
	count := func(query string) int {
		return strings.Count(c.Run(strings.Fields("audit log --json "+query)...), "\n") + 1
	}
	for _, list := range []struct {
		path, query, row string
		want             int
	}{
		{"/runs/" + id, "", `<li id="(calls-[^"]+)"`, count("--type call")},
		{"/audit", "?outcome=error", `<tr id="(event-\d+)"`, count("--outcome error")},
	} {
		seen, rows, pages := map[string]bool{}, 0, 0
		for next := []string{"", list.query}; next != nil; pages++ {
			_, query, _ := strings.Cut(html.UnescapeString(next[1]), "?")
			page := v.get(list.path + "?" + query).body
			for _, row := range regexp.MustCompile(list.row).FindAllStringSubmatch(page, -1) {
				seen[row[1]], rows = true, rows+1
			}
			next = earlier.FindStringSubmatch(page)
		}
		if pages < 2 || rows != list.want || len(seen) != rows {
			t.Errorf("%s: %d rows, %d of them different, on %d pages; want %d", list.path, rows, len(seen), pages, list.want)
		}
	}
}

func TestACallThatEndedOnALaterPageIsNotShownAsRunning(t *testing.T) {
	c := crib.New(t)
	c.Serve("--no-runner", "--lease", "1h")
	made := []calls.Call{{Number: 1, Tool: "slow"}, {Number: 2, Tool: "hanging"}}
	for n := range int64(100) {
		made = append(made, calls.Call{Number: 3 + n, Tool: "quick", Outcome: calls.OK})
	}
	v, path := visit(t, c), "/runs/"+ship(t, c, append(made, calls.Call{Number: 1, Tool: "slow", Outcome: calls.OK, Announced: true}))
	newest := v.get(path)
	v.expect("the newest page", newest, http.StatusOK, "<b>slow</b>")
	if page := v.get(path + earlier.FindStringSubmatch(newest.body)[1]).body; strings.Contains(page, "<b>slow</b>") || !strings.Contains(page, "<b>hanging</b>") {
		t.Errorf("the page before reads:\n%s", page)
	}
}

var earlier = regexp.MustCompile(`href="([^"]+)">(?:Earlier events|Older)<`)

func TestALongListOfServersIsNarrowedByName(t *testing.T) {
	v := visit(t, crib.New(t))
	for n := range 203 {
		form := url.Values{"name": {fmt.Sprintf("s%03d", n)}, "transport": {"stdio"}, "command": {"true"}}
		v.expect("adding a server", v.ask(http.MethodPost, "/new/server", form), http.StatusOK, "")
	}
	for _, path := range []string{"/servers", "/audit/state"} {
		v.expect(path, v.get(path), http.StatusOK, "And 3 more")
		if page := v.get(path + "?name=S20").body; !strings.Contains(page, ">s202") || strings.Contains(page, ">s199") {
			t.Errorf("%s, narrowed, reads:\n%s", path, page)
		}
		v.expect(path, v.get(path+"?name=x"), http.StatusOK, "No server's name has that in it")
	}
}
