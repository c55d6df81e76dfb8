package client

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

func TestARequestGoesToTheNextNodeOnlyIfTheFirstCannotHaveActed(t *testing.T) {
	for name, c := range map[string]struct {
		start func(*httptest.Server)
		next  int64
	}{
		"it is down":                   {func(s *httptest.Server) { s.Start(); s.Close() }, 1},
		"its certificate is not valid": {(*httptest.Server).StartTLS, 1},
		"it dies before it answers":    {(*httptest.Server).Start, 0},
	} {
		first := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
		first.Config.ErrorLog = log.New(io.Discard, "", 0)
		c.start(first)
		t.Cleanup(first.Close)
		var got atomic.Int64
		second := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { got.Add(1) }))
		t.Cleanup(second.Close)

		_, err := New("token", At(first.URL, second.URL)).Redeem(t.Context(), "attempt")
		if got.Load() != c.next || (err == nil) != (c.next == 1) {
			t.Errorf("%s: the next node got %d requests, and the caller %v", name, got.Load(), err)
		}
	}
}
