package panel_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/toolcrib/toolcrib/e2e/crib"
)

func TestABrokenRegistrationIsNotHiddenByItsNamesake(t *testing.T) {
	c, s := crib.New(t), newTracker(t)
	s.add("get", "", fine)
	c.Run("mcp", "add", "tracker", "--url", s.URL)
	c.Run("mcp", "add", "tracker", "--role", "qa", "--", "not-installed")
	c.Run("exec", "--role", "qa", "--", "true")
	c.Pipe("tracker get\n", "exec", "--", c.Binary, "demo", "agent")
	v := visit(t, c)
	v.expect("the role's", v.get("/servers/tracker?role=qa"), http.StatusOK, "It gave no tools")
	v.expect("the tenant's", v.get("/servers/tracker"), http.StatusOK, "Passed")
	v.expect("the figures", v.get("/servers/tracker?role=qa"), http.StatusOK, "of all 2 registrations")
	list := v.get("/servers").body
	if strings.Count(list, `"badge bad">no tools`) != 1 || strings.Count(list, `<td class="num">1</td>`) != 1 {
		t.Errorf("the list reads:\n%s", list)
	}
}

func TestAPassedTestDoesNotReadAsFailedOnceItHasExpired(t *testing.T) {
	c, s := crib.New(t), newTracker(t)
	s.add("get", "", fine)
	c.Serve("--retention", "1s")
	c.Run("mcp", "add", "tracker", "--url", s.URL)
	c.Try("", "mcp", "test", "tracker") // on a slow machine its result may already be gone
	v := visit(t, c)
	crib.Eventually(t, "the page asks for a new test", func() bool { return strings.Contains(v.get("/servers/tracker/tools").body, `id="untested"`) })
}
