package mask

import (
	"strings"
	"unicode/utf8"
)

const punctuation = "{}[]:, \t\r\n"

// JSON masks a JSON value and leaves it valid, with every other byte as it
// was. A number that holds a credential becomes a string. It returns value
// itself when there is nothing to hide.
func (m *Masker) JSON(value []byte) []byte {
	spans := m.index.Load().find(value)
	if len(spans) == 0 {
		return value
	}
	out := make([]byte, 0, len(value))
	inString, hiding := false, false
	for at := 0; at < len(value); {
		end := at + 1
		structure := value[at] == '"' || !inString && strings.IndexByte(punctuation, value[at]) >= 0
		switch {
		case structure:
			inString = inString != (value[at] == '"')
		case inString:
			end = at + characterWidth(value[at:])
		default:
			for end < len(value) && strings.IndexByte(punctuation+`"`, value[end]) < 0 {
				end++
			}
		}
		for len(spans) > 0 && spans[0].to <= at {
			spans = spans[1:]
		}
		secret := !structure && len(spans) > 0 && spans[0].from < end
		switch {
		case !secret:
			out = append(out, value[at:end]...)
		case !inString:
			out = append(out, `"`+Placeholder+`"`...)
		case !hiding:
			out = append(out, Placeholder...)
		}
		at, hiding = end, secret
	}
	return out
}

// characterWidth measures the character or escape that text starts with.
func characterWidth(text []byte) int {
	var scratch [utf8.UTFMax]byte
	if text[0] == '\\' {
		_, width := nextJSON(scratch[:0], text)
		return width
	}
	_, width := utf8.DecodeRune(text)
	return width
}
