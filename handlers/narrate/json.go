package narrate

import (
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

// VisibleJSON is Visible for JSON, whose encoders let some of those characters through. Its meaning stays the same.
func VisibleJSON(text []byte) []byte {
	safe := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if r < ' ' || !hidden(r) { // within a string, the encoder has escaped the first of these
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	return safe
}
