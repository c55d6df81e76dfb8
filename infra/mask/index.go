package mask

import (
	"encoding/binary"
	"slices"
	"strings"
)

const (
	gramSize  = 4
	maxStride = 32

	// How many layers of each kind of escape are undone. JSON inside a JSON
	// string is the usual shape of a tool's result.
	jsonLayers    = 4
	percentLayers = 2
)

// index finds many patterns at once. A match covers at least one of every
// stride-th four-byte gram of the text, so only those grams are looked at.
type index struct {
	stride int
	filter [1 << 16]bool
	grams  map[uint32][]anchor

	alphabet  [256]bool // the bytes that occur in some pattern
	quoted    bool      // some pattern has a byte that JSON always escapes
	wide      bool      // some pattern has a byte outside ASCII
	longest   int
	multiline []string
}

// anchor says that a gram occurs in pattern at offset.
type anchor struct {
	pattern string
	offset  int
}

func newIndex(values []string) *index {
	var patterns []string
	for _, value := range values {
		patterns = append(patterns, forms(value)...)
	}
	slices.Sort(patterns)
	patterns = slices.Compact(patterns)

	x := &index{stride: maxStride, grams: map[uint32][]anchor{}}
	for _, pattern := range patterns {
		x.stride = min(x.stride, len(pattern)-gramSize+1)
		x.longest = max(x.longest, len(pattern))
		if strings.Contains(pattern, "\n") {
			x.multiline = append(x.multiline, pattern)
		}
		for _, c := range []byte(pattern) {
			x.alphabet[c] = true
			x.quoted = x.quoted || c < ' ' || c == '"' || c == '\\'
			x.wide = x.wide || c >= 0x80
		}
	}
	for _, pattern := range patterns {
		for offset := range x.stride {
			gram := binary.LittleEndian.Uint32([]byte(pattern[offset : offset+gramSize]))
			x.filter[slot(gram)] = true
			x.grams[gram] = append(x.grams[gram], anchor{pattern, offset})
		}
	}
	return x
}

func slot(gram uint32) uint16 { return uint16(gram * 0x9E3779B1 >> 16) }

// find returns where the credentials are, in order and without overlaps.
func (x *index) find(text []byte) []span {
	if x == nil {
		return nil
	}
	return x.findUnder(text, jsonLayers, percentLayers)
}

func (x *index) findUnder(text []byte, json, percent int) []span {
	spans := x.findLiteral(text)
	if json > 0 && x.hiddenByJSON(text) {
		inner := x.findUnder(jsonEscapes.decode(text), json-1, percent)
		spans = append(spans, jsonEscapes.locate(text, inner)...)
	}
	if percent > 0 && x.hiddenByPercent(text) {
		inner := x.findUnder(percentEscapes.decode(text), 0, percent-1)
		spans = append(spans, percentEscapes.locate(text, inner)...)
	}
	return merge(spans)
}

func (x *index) findLiteral(text []byte) (spans []span) {
	for at := x.nextCandidate(text, 0); at >= 0; at = x.nextCandidate(text, at+x.stride) {
		for _, a := range x.grams[binary.LittleEndian.Uint32(text[at:])] {
			from := at - a.offset
			if to := from + len(a.pattern); from >= 0 && to <= len(text) && string(text[from:to]) == a.pattern {
				spans = append(spans, span{from, to})
			}
		}
	}
	return spans
}

func (x *index) nextCandidate(text []byte, at int) int {
	for stride := x.stride; at+gramSize <= len(text); at += stride {
		if x.filter[slot(binary.LittleEndian.Uint32(text[at:at+gramSize]))] {
			return at
		}
	}
	return -1
}
