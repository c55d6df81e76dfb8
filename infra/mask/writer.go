package mask

import (
	"io"
	"strings"
	"sync"
)

// widestEscape is the most bytes that one byte of a credential is taken to fill.
const widestEscape = 12

// Writer masks a stream, however its writes split a credential. It holds back
// only an ending that could still become one, which is usually the last word.
type Writer struct {
	masker *Masker
	to     io.Writer

	mu   sync.Mutex
	held []byte
}

// Writer returns a Writer that passes masked text to w. Flush it at the end.
func (m *Masker) Writer(w io.Writer) *Writer {
	return &Writer{masker: m, to: w}
}

func (w *Writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.held = append(w.held, p...)
	x := w.masker.index.Load()
	return len(p), w.release(x, x.settled(w.held))
}

// Flush writes what was held back. Call it only once the stream has ended.
func (w *Writer) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.release(w.masker.index.Load(), len(w.held))
}

// release writes held[:cut], or less if cut lies inside a credential.
func (w *Writer) release(x *index, cut int) error {
	if cut == 0 {
		return nil
	}
	spans := x.find(w.held)
	for n := len(spans); n > 0 && spans[n-1].to > cut; n-- {
		cut, spans = min(cut, spans[n-1].from), spans[:n-1]
	}
	_, err := w.to.Write(replace(w.held[:cut], spans))
	w.held = w.held[:copy(w.held, w.held[cut:])]
	return err
}

// settled returns how much of text no later write can make part of a credential.
func (x *index) settled(text []byte) int {
	if x == nil {
		return len(text)
	}
	cut, reach := len(text), x.longest*widestEscape
	for cut > 0 && len(text)-cut < reach && x.continues(text[cut-1]) {
		cut--
	}
	for _, pattern := range x.multiline {
		for from := max(0, len(text)-len(pattern)+1); from < cut; from++ {
			if string(text[from:]) == pattern[:len(text)-from] {
				cut = from
			}
		}
	}
	return cut
}

// continues reports whether c can be part of some one-line spelling of a credential.
func (x *index) continues(c byte) bool {
	return c != '\n' && (x.alphabet[c] || strings.IndexByte(`\%unrt0123456789abcdefABCDEF`, c) >= 0)
}
