package jsonrpc

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Half a surrogate pair is let through, since JavaScript writes one wherever it has cut a string short.
var halfPairs = jsontext.AllowInvalidUTF8(true)

// Valid reports whether v is JSON in UTF-8, nested at most 10,000 deep.
func (v Value) Valid() bool {
	return utf8.Valid(v) && jsontext.Value(v).IsValid(halfPairs, jsontext.AllowDuplicateNames(true))
}

// Strict reports whether v is valid and no object in it repeats a name, so that all parsers read it alike.
func (v Value) Strict() bool {
	return utf8.Valid(v) && jsontext.Value(v).IsValid(halfPairs)
}

// Lookalike returns a name in the object that is none of the known ones, but that some parser
// would take for one: Go's ignores case, and those in C stop at a NUL.
func (v Value) Lookalike(known ...string) (name string, found bool) {
	for key := range v.Members() {
		text := key.text()
		short, _, _ := bytes.Cut(text, []byte{0})
		for _, name := range known {
			if len(short) >= len(name) && string(text) != name && strings.EqualFold(string(short), name) {
				return string(text), true
			}
		}
	}
	return "", false
}

// Canonical returns v with its members sorted and its strings and spacing normalised. Numbers keep their digits.
func (v Value) Canonical() Value {
	out, err := jsontext.AppendFormat(nil, v, halfPairs, jsontext.ReorderRawObjects(true))
	if err != nil {
		return v
	}
	return out
}
