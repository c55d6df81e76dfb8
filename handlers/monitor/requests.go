package monitor

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

// Requests counts a node's HTTP requests by the pattern of their route, which holds nothing that a caller chose.
type Requests struct {
	mu   sync.Mutex
	seen map[answer]tally
}

type answer struct {
	route  string
	status int
}

type tally struct {
	n    int64
	took time.Duration
}

// Count wraps a mux.
func (q *Requests) Count(mux http.Handler) http.Handler {
	q.seen = map[answer]tally{}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began, reply := time.Now(), &statusWriter{w, http.StatusOK}
		mux.ServeHTTP(reply, r)
		q.mu.Lock()
		defer q.mu.Unlock()
		key := answer{r.Pattern, reply.status}
		q.seen[key] = tally{q.seen[key].n + 1, q.seen[key].took + time.Since(began)}
	})
}

func (q *Requests) write(p *page) {
	q.mu.Lock()
	seen := maps.Clone(q.seen)
	q.mu.Unlock()
	p.begin("summary", "toolcrib_http_request_duration_seconds", "This node's requests. Some routes wait on purpose.")
	for _, key := range slices.SortedFunc(maps.Keys(seen), func(a, b answer) int { return cmp.Or(cmp.Compare(a.route, b.route), a.status-b.status) }) {
		p.part("_sum", seen[key].took.Seconds(), "route", key.route, "code", strconv.Itoa(key.status))
		p.part("_count", float64(seen[key].n), "route", key.route, "code", strconv.Itoa(key.status))
	}
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets an http.ResponseController flush and set deadlines.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
