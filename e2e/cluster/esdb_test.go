package cluster

import (
	"net/http"
	"testing"

	"github.com/toolcrib/toolcrib/e2e/broker"
	"github.com/toolcrib/toolcrib/e2e/crib"
	"github.com/toolcrib/toolcrib/e2e/mockesdb"
)

func init() {
	onOneBroker["EventStoreDB with topics"] = func(t *testing.T, k *broker.Cluster) {
		anyNodeTakesAnyRequest(t, newSite(t, esdbURL(mockesdb.Options{}.Start(t)), "--topics", k.URL()))
	}
}

func esdbURL(server *mockesdb.Server) string { return "esdb://" + server.Address + "?tls=false" }

func TestEventStoreDBServesOneNode(t *testing.T) {
	t.Parallel()
	s := newSite(t, esdbURL(mockesdb.Options{}.Start(t)))
	aWipedNodeRebuilds(t, s)
	first, second := s.nodes[0], s.node()
	wantFailure(t, first.Crib, "only one may serve", "secret", "list")
	if first.status("/readyz") == http.StatusOK || second.status("/readyz") != http.StatusOK {
		t.Fatal("want the later node ready, and it alone")
	}
	wantIn(t, s.user(adminToken).Run("secret", "list"), "key")
}

func TestANodeIsNotReadyUntilItHasTheLog(t *testing.T) {
	t.Parallel()
	server := mockesdb.Options{}.Start(t)
	n := newSite(t, esdbURL(server)).node()
	n.Pipe("value", "secret", "set", "old")
	n.stop()
	n.wipe()
	server.HangAfter("toolcrib.seat")
	n.process = n.Start(append([]string{"serve"}, n.flags()...)...)
	crib.Eventually(t, "it is alive", func() bool { return n.status("/healthz") == http.StatusOK })
	if status := n.status("/readyz"); status != http.StatusServiceUnavailable {
		t.Fatalf("readyz is %d", status)
	}
	server.HangAfter("")
	crib.Eventually(t, "it is ready", func() bool { return n.status("/readyz") == http.StatusOK })
	wantIn(t, n.Run("secret", "list"), "old")
}
