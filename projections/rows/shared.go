package rows

import "sync"

// sharedBytes bounds the JSON that one Shared remembers.
const sharedBytes = 4 << 20

// Shared remembers what documents decode to, for those that are read far more often than they
// change. It knows them by their text, so it is never stale. Nobody may change what it returns.
type Shared[T any] struct {
	mu      sync.Mutex
	decoded map[string]T
	bytes   int
}

// All decodes every row of a query for one JSON column.
func (s *Shared[T]) All(q Querier, query string, args ...any) ([]T, error) {
	texts, err := Column[string](q, query, args...)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	values := make([]T, len(texts))
	for i, text := range texts {
		var known bool
		if values[i], known = s.decoded[text]; known {
			continue
		}
		if err := JSON(&values[i]).Scan(text); err != nil {
			return nil, err
		}
		if s.bytes += len(text); s.decoded == nil || s.bytes > sharedBytes {
			s.decoded, s.bytes = map[string]T{}, len(text)
		}
		s.decoded[text] = values[i]
	}
	return values, nil
}
