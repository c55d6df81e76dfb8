package peers

import (
	"net"
	"os"
	"testing"
)

func TestMain(m *testing.M) { os.Exit(Offline(m.Run)) }

func TestOnlyLoopbackIsUp(t *testing.T) {
	RequireOffline(t)
	interfaces, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	var up []string
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 {
			up = append(up, i.Name)
		}
	}
	if len(up) != 1 || up[0] != "lo" {
		t.Fatalf("interfaces up: %v, want only lo", up)
	}
}
