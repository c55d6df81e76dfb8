package rawio_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"testing"
	"time"

	"github.com/toolcrib/toolcrib/infra/rawio"
)

func pipe(t *testing.T) (r, w *os.File) {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

func TestMoreThanAPipeHoldsArrivesWholeAndThenEnds(t *testing.T) {
	r, w := pipe(t)
	sent := bytes.Repeat([]byte("0123456"), 1<<18)
	go func() {
		defer w.Close()
		_, _ = rawio.Wrap(w).Write(sent) // the reader sees any shortfall
	}()
	if got, err := io.ReadAll(rawio.Wrap(r)); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("got %d of %d bytes, and %v", len(got), len(sent), err)
	}
}

func TestDeadlinesAndClosingEndAWait(t *testing.T) {
	r, w := pipe(t)
	_ = w.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	n, err := rawio.Wrap(w).Write(make([]byte, 8<<20))
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("writing to a full pipe: %v", err)
	}
	time.AfterFunc(100*time.Millisecond, func() { _ = r.Close() })
	if got, err := io.ReadAll(rawio.Wrap(r)); err == nil || len(got) > n {
		t.Errorf("read %d of %d bytes, and then %v", len(got), n, err)
	}
}

func TestOnlyWhatIsOpenAndEmptyIsQuiet(t *testing.T) {
	r, w := pipe(t)
	quiet := rawio.Quiet(r)
	empty := quiet()
	_, _ = w.WriteString("x")
	written := quiet()
	_ = w.Close()
	if closed := quiet(); !empty || written || closed {
		t.Errorf("empty %t, written to %t, closed %t", empty, written, closed)
	}
}
