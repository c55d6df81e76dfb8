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

// forms returns the spellings of value that undoing escapes would not reveal.
func forms(value string) []string {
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
			derived = append(derived, shifted[(offset*8+5)/6:(offset+len(raw))*8/6])
		}
	}
	stable := base64.StdEncoding.EncodeToString(raw)[:len(raw)*8/6]
	for line := range slices.Chunk([]byte(stable), base64Line) {
		derived = append(derived, string(line))
	}
	derived = slices.DeleteFunc(derived, func(form string) bool { return len(form) < minDerived })
	return append(derived, value, strings.ReplaceAll(value, " ", "+"))
}
