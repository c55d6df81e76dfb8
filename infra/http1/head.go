package http1

import (
	"bufio"
	"bytes"
	"errors"
	"strings"
)

const maxHeadBytes = 64 << 10

var errMalformed = errors.New("what came is not HTTP/1.1")

// Header is a message's fields, as they came. It is valid until the next message on its connection.
type Header []Field

// Field is one line of a header. Neither part holds a line end.
type Field struct{ Name, Value string }

// Is reports whether the field has a name, in any case.
func (f *Field) Is(name string) bool {
	return len(f.Name) == len(name) && strings.EqualFold(f.Name, name)
}

// Lookup returns a name's values, joined by commas if there are several.
func (h Header) Lookup(name string) (value string, found bool) {
	for i := range h {
		switch {
		case !h[i].Is(name):
		case found:
			value += ", " + h[i].Value
		default:
			value, found = h[i].Value, true
		}
	}
	return value, found
}

// Get is Lookup for when absent and empty are the same.
func (h Header) Get(name string) string {
	value, _ := h.Lookup(name)
	return value
}

// head is all of a message before its body.
type head struct {
	Header
	words [3]string // of its first line
}

func (w *wire) readHead() (h head, err error) {
	text, lines := w.out[:0], 0
	for from := 0; ; {
		part, err := w.in.ReadSlice('\n')
		if text = append(text, part...); len(text) > maxHeadBytes {
			return h, errMalformed
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if err != nil {
			return h, err
		}
		if line := text[from:]; len(line) > len("\r\n") || len(bytes.TrimSpace(line)) > 0 {
			from, lines = len(text), lines+1
		} else if text = text[:from]; lines > 0 {
			break
		}
	}
	w.out = text[:0]
	h, err = parseHead(string(text), lines, w.fields[:0])
	w.fields = h.Header
	return h, err
}

func parseHead(text string, lines int, room Header) (h head, err error) {
	h.Header = room
	for i := range lines {
		var line string
		line, text, _ = strings.Cut(text, "\n")
		line = strings.TrimSuffix(line, "\r")
		switch name, value, found := strings.Cut(line, ":"); {
		case strings.IndexByte(line, '\r') >= 0 || strings.IndexByte(line, 0) >= 0:
			return h, errMalformed
		case i == 0:
			h.words[0], line, _ = strings.Cut(line, " ")
			h.words[1], h.words[2], _ = strings.Cut(line, " ")
		case i > 1 && (line[0] == ' ' || line[0] == '\t'): // the obsolete way to go on with a field
			h.Header[len(h.Header)-1].Value += " " + strings.TrimSpace(line)
		case !found || name == "" || strings.IndexByte(name, ' ') >= 0 || strings.IndexByte(name, '\t') >= 0:
			return h, errMalformed
		default:
			h.Header = append(h.Header, Field{name, strings.TrimSpace(value)})
		}
	}
	return h, nil
}

// isLast reports whether the connection carries nothing after this message.
func (h *head) isLast(version string) bool {
	return version != "HTTP/1.1" || strings.Contains(strings.ToLower(h.Get("Connection")), "close")
}
