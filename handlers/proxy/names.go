package proxy

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
)

const hashLength = 6

// rename gives an alias to each tool whose name a runtime would cut, or change into another's.
// An alias is the name made plain, then a hash of the true name, so it does not depend on the
// other tools and is the same in every run. A limit of 0 keeps all names.
func (c *catalog) rename(limit int) {
	if limit <= 0 {
		return
	}
	// Some runtimes write - as _, so names that differ only in that are not distinct.
	fold := func(name string) string { return strings.ReplaceAll(name, "-", "_") }
	taken := map[string]int{}
	for _, t := range c.tools {
		taken[fold(t.Name)]++
	}
	for _, t := range c.tools {
		plain := strings.Map(plainRune, t.Name)
		if plain == t.Name && len(plain) <= limit && (taken[fold(plain)] == 1 || plain == fold(plain)) {
			continue
		}
		stem := plain[:max(min(len(plain), limit-hashLength-1), 0)]
		for try := 0; t.alias == "" || taken[fold(t.alias)] > 0; try++ {
			sum := sha256.Sum256([]byte(strconv.Itoa(try) + t.Name))
			t.alias = stem + "_" + hex.EncodeToString(sum[:])[:hashLength]
		}
		taken[fold(t.alias)]++
		c.byName[t.alias] = t
	}
}

func plainRune(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' {
		return r
	}
	return '_'
}
