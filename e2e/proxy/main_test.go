// Package proxy_test holds the built proxy to real peers: the official conformance suite, the
// reference servers, and other proxies. What needs only a scripted server is in handlers/proxy.
package proxy_test

import (
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/toolcrib/toolcrib/e2e/crib"
	"github.com/toolcrib/toolcrib/e2e/peers"
)

var (
	conformance = peers.NPM("@modelcontextprotocol/conformance", "0.2.0-alpha.12", peers.Node24)
	filesystem  = peers.NPM("@modelcontextprotocol/server-filesystem", "2026.8.31")
	memory      = peers.NPM("@modelcontextprotocol/server-memory", "2026.8.31")
)

func TestMain(m *testing.M) {
	os.Exit(peers.Offline(m.Run, peers.Node24, conformance, peers.Everything, filesystem, memory, peers.UV))
}

func freeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	crib.Must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// peer prepares a program that gets nothing of this machine's environment but PATH.
func peer(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	peers.RequireOffline(t)
	cmd := exec.Command(program, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}
	return cmd
}

// serve runs a program until the test ends, and waits until it listens at address.
func serve(t testing.TB, address string, cmd *exec.Cmd) {
	t.Helper()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	crib.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	})
	crib.Eventually(t, cmd.Path+" listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}
