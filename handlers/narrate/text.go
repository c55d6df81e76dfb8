package narrate

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Visible spells out the characters that could steer a terminal, turn a line around, or carry
// words that only a model reads. Those in keep stay as they are.
func Visible(text, keep string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var safe strings.Builder
	safe.Grow(len(text))
	for _, r := range text {
		if hidden(r) && !strings.ContainsRune(keep, r) {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

func hidden(r rune) bool {
	const firstTag, lastTag = 0xE0000, 0xE007F
	return unicode.IsControl(r) || r > unicode.MaxASCII && (unicode.Is(unicode.Bidi_Control, r) || firstTag <= r && r <= lastTag)
}

// Lines is Visible for a text whose line ends and tabs stay.
func Lines(text string) string { return Visible(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t") }

// Command writes a command so that a shell would read it back.
func Command(command []string) string {
	words := slices.Clone(command)
	for i, word := range words {
		if word == "" || strings.ContainsAny(word, " \t\n'\"\\$`*?[]{}()<>|&;#~!") {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
