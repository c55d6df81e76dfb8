package credential

import (
	"encoding/json"
	"regexp"
	"strings"
)

// SecretMasks returns what to mask of a stored secret: all of it, and the credential within
// one that is a whole header, address or document, since a server echoes only that part.
func SecretMasks(value string) []string {
	masks := []string{value}
	if scheme, rest, ok := strings.Cut(value, " "); ok && isScheme(scheme) && strings.TrimSpace(rest) != "" {
		masks = append(masks, strings.TrimSpace(rest))
	} else if trimmed := strings.TrimSpace(value); trimmed != value {
		masks = append(masks, trimmed)
	}
	return append(masks, within(value)...)
}

// LiteralMasks returns what to mask of a value typed in the clear.
func LiteralMasks(name, text string) []string {
	masks := Literals(name, text)
	for _, literal := range reference.Split(text, -1) {
		masks = append(masks, within(literal)...)
	}
	return masks
}

var (
	innerURL = regexp.MustCompile(`\w+://[^\s"]+`)
	// innerName matches what leads up to a value in name=value, "name": value or --name value.
	innerName  = regexp.MustCompile(`([\w.-]+)["']?[ \t]*[=:][ \t]*|(?:^|\s)(-[\w-]+) +`)
	innerValue = regexp.MustCompile(`^(?:"(?:[^"\\]|\\.)*"|'[^']*'|(?i:(?:bearer|basic|token) +)?[^\s"';,&{\[-][^\s"';,&]*)`)
)

// within returns the credentials inside a value that has parts of its own, as JSON, a
// connection string or a list of options does.
func within(text string) (found []string) {
	for _, address := range innerURL.FindAllString(text, -1) {
		found = append(found, urlLiterals(address)...)
	}
	for {
		match := innerName.FindStringSubmatchIndex(text)
		if match == nil {
			return found
		}
		name := text[max(match[2], match[4]):max(match[3], match[5])]
		if text = text[match[1]:]; secretName.MatchString(name) {
			value := innerValue.FindString(text)
			found, text = append(found, Literals(name, unquoted(value))...), text[len(value):]
		}
	}
}

func unquoted(value string) (plain string) {
	if json.Unmarshal([]byte(value), &plain) != nil {
		return strings.Trim(value, `"'}]`)
	}
	return plain
}
