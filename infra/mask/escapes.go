package mask

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// escapes is one way of spelling bytes as other bytes.
type escapes struct {
	lead byte
	// next appends to out what the escape at the start of text stands for and
	// returns its width. A malformed escape stands for its lead byte.
	next func(out, text []byte) ([]byte, int)
}

var (
	jsonEscapes    = escapes{'\\', nextJSON}
	percentEscapes = escapes{'%', nextPercent}
)

func (e escapes) decode(text []byte) []byte {
	out := make([]byte, 0, len(text))
	for {
		at := bytes.IndexByte(text, e.lead)
		if at < 0 {
			return append(out, text...)
		}
		var width int
		out, width = e.next(append(out, text[:at]...), text[at:])
		text = text[at+width:]
	}
}

// locate turns ordered spans of decode(text) into spans of text.
func (e escapes) locate(text []byte, spans []span) []span {
	var (
		scratch      [utf8.UTFMax]byte
		raw, decoded int
	)
	advance := func(to int) int {
		for decoded < to {
			size, width := 1, 1
			if text[raw] == e.lead {
				var out []byte
				out, width = e.next(scratch[:0], text[raw:])
				size = len(out)
			}
			raw, decoded = raw+width, decoded+size
		}
		return raw
	}
	for i, s := range spans {
		spans[i] = span{advance(s.from), advance(s.to)}
	}
	return spans
}

func nextJSON(out, text []byte) ([]byte, int) {
	if r, ok := codeUnit(text); ok {
		if low, ok := codeUnit(text[6:]); ok && utf16.DecodeRune(r, low) != utf8.RuneError {
			return utf8.AppendRune(out, utf16.DecodeRune(r, low)), 12
		}
		return utf8.AppendRune(out, r), 6
	}
	if len(text) > 1 {
		if i := strings.IndexByte(`"\/bfnrt`, text[1]); i >= 0 {
			return append(out, "\"\\/\b\f\n\r\t"[i]), 2
		}
	}
	return append(out, '\\'), 1
}

// codeUnit reads \uXXXX at the start of text.
func codeUnit(text []byte) (rune, bool) {
	var unit [2]byte
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	_, err := hex.Decode(unit[:], text[2:6])
	return rune(binary.BigEndian.Uint16(unit[:])), err == nil
}

func nextPercent(out, text []byte) ([]byte, int) {
	if c, ok := percentByte(text); ok {
		return append(out, c), 3
	}
	return append(out, '%'), 1
}

// percentByte reads %XX at the start of text.
func percentByte(text []byte) (byte, bool) {
	var c [1]byte
	if len(text) < 3 {
		return 0, false
	}
	_, err := hex.Decode(c[:], text[1:3])
	return c[0], err == nil
}

// hiddenByPercent reports whether undoing percent-encoding could reveal a pattern.
func (x *index) hiddenByPercent(text []byte) bool {
	for {
		at := bytes.IndexByte(text, '%')
		if at < 0 {
			return false
		}
		if c, ok := percentByte(text[at:]); ok && (x.alphabet[c] || c == '%') {
			return true
		}
		text = text[at+1:]
	}
}

// hiddenByJSON reports whether undoing JSON escapes could reveal a pattern.
// Results are full of \n and \", but those hide only a pattern whose other bytes are there too.
func (x *index) hiddenByJSON(text []byte) bool {
	first := bytes.IndexByte(text, '\\')
	if first < 0 {
		return false
	}
	isThere := func(stretch []byte) bool { return bytes.Contains(text, stretch) }
	if x.stretches != nil && (slices.ContainsFunc(x.stretches, isThere) || x.hiddenByPercent(text)) {
		return true
	}
	for at := nextRareEscape(text, first); at >= 0; at = nextRareEscape(text, at+1) {
		r, ok := codeUnit(text[at:])
		switch {
		case text[at+1] == '/' && x.alphabet['/'],
			ok && r >= utf8.RuneSelf && x.wide,
			ok && r < utf8.RuneSelf && (x.alphabet[r] || r == '\\' || r == '%'):
			return true
		}
	}
	return false
}

// nextRareEscape finds the next backslash before an odd byte, sixteen bytes at a time.
// Of the bytes that follow one in a JSON escape, only u and / are odd.
func nextRareEscape(text []byte, at int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	zeros := func(window []byte) uint64 {
		misses := (binary.LittleEndian.Uint64(window) ^ ones*'\\') | ones&^binary.LittleEndian.Uint64(window[1:])
		return (misses - ones) &^ misses
	}
	for ; at+17 <= len(text); at += 16 {
		if window := text[at : at+17 : at+17]; (zeros(window)|zeros(window[8:]))&highs != 0 {
			break
		}
	}
	for ; at+1 < len(text); at++ {
		if text[at] == '\\' && text[at+1]%2 == 1 {
			return at
		}
	}
	return -1
}
