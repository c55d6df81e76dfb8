package http1

import (
	"errors"
	"io"
	"slices"
)

// ErrTooLarge means that a body is past the limit that it was read with.
var ErrTooLarge = errors.New("the body is too large")

// readBody appends a body to out. Its length is -1 if unknown.
func readBody(out []byte, body io.Reader, length int64, limit int) ([]byte, error) {
	if length > int64(limit) {
		return out, ErrTooLarge
	}
	out = slices.Grow(out, int(max(length+1, 512)))
	for {
		n, err := body.Read(out[len(out):cap(out)])
		out = out[:len(out)+n]
		switch {
		case len(out) > limit:
			return out, ErrTooLarge
		case errors.Is(err, io.EOF):
			return out, nil
		case err != nil:
			return out, err
		case len(out) == cap(out):
			out = slices.Grow(out, min(len(out), limit+1-len(out)))
		}
	}
}
