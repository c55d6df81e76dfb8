package mask

import (
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"
)

const (
	// minDerived keeps the encodings of a very short value from matching by chance.
	minDerived = 7
	// base64Line is where base64(1) and MIME break their lines.
	base64Line = 76
)

// pattern is one spelling of a credential.
type pattern struct {
	text  string
	wraps bool // it may be broken into lines
}

// forms returns the spellings of value that undoing escapes would not reveal.
func forms(value string) (all []pattern) {
	raw := []byte(value)
	derived := []string{
		strings.TrimSpace(value),
		strings.ReplaceAll(value, "\n", "\r\n"),
		hex.EncodeToString(raw),
		strings.ToUpper(hex.EncodeToString(raw)),
	}
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		whole := encoding.EncodeToString(raw)
		derived = append(derived, whole, strings.TrimRight(whole, "="))
		// Inside a longer text the value starts at one of three offsets in a
		// group, and the characters at its edges depend on its neighbours.
		for offset := range 3 {
			shifted := encoding.EncodeToString(append(make([]byte, offset), raw...))
			if inner := shifted[(offset*8+5)/6 : (offset+len(raw))*8/6]; len(inner) >= minDerived {
				all = append(all, pattern{inner, len(inner) >= minWrapped})
			}
		}
	}
	// A stream is masked line by line, so each line is a pattern too.
	stable := base64.StdEncoding.EncodeToString(raw)[:len(raw)*8/6]
	for line := range slices.Chunk([]byte(stable), base64Line) {
		derived = append(derived, string(line))
	}
	derived = slices.DeleteFunc(derived, func(form string) bool { return len(form) < minDerived })
	for _, form := range append(derived, value, strings.ReplaceAll(value, " ", "+")) {
		all = append(all, pattern{text: form})
	}
	return all
}
