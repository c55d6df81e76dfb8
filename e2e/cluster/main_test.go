// Package cluster tests the control plane on real Kafka, and on a stand-in for EventStoreDB.
package cluster

import (
	"os"
	"testing"

	"github.com/toolcrib/toolcrib/e2e/broker"
	"github.com/toolcrib/toolcrib/e2e/peers"
)

func TestMain(m *testing.M) { os.Exit(peers.Offline(m.Run, peers.Kafka)) }

// onOneBroker holds the tests that share a broker, each under a prefix of its own.
var onOneBroker = map[string]func(*testing.T, *broker.Cluster){}

func TestOnOneBroker(t *testing.T) {
	kafka := withGuardedListener(t).Start(t, 1)
	for name, test := range onOneBroker {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, kafka)
		})
	}
}
