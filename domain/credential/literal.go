package credential

import (
	"net/url"
	"regexp"
	"strings"
)

var (
	secretName = regexp.MustCompile(`(?i)token|key|secret|passw|passphrase|pwd|auth|credential|cookie|session|signature|dsn|(^|[_-])(pat|pass|sig)($|[_-])`)
	plainName  = regexp.MustCompile(`(?i)(^|[_-])(region|level|path|dir|directory|file|host|hostname|mode|env|version|project|model|port|timeout|type|agent|name|user|username|email|org|owner|repo|toolsets|tz|timezone|lang|locale)s?$`)
	plainValue = regexp.MustCompile(`^(?i:true|false|none|null|enabled|disabled|oauth2?)$|^(~|\.{0,2})/[\w.@ -]+/`)
)

// Literals returns the parts of a value typed in the clear that look like credentials.
//
// Every literal is sealed, but only these are masked in replies: masking LOG_LEVEL=debug
// would change every result with that word in it. A stored secret is always masked.
func Literals(name, text string) []string {
	if scheme, rest, ok := strings.Cut(text, " "); ok && isScheme(scheme) {
		name, text = "token", strings.TrimSpace(rest)
	}
	if strings.Contains(text, "://") {
		return urlLiterals(text)
	}
	var found []string
	for _, literal := range reference.Split(text, -1) {
		if literal = strings.TrimSpace(literal); looksSecret(name, literal) {
			found = append(found, literal)
		}
	}
	return found
}

func urlLiterals(text string) []string {
	var found []string
	mapURL(text, func(name, part string) string {
		if _, password, ok := strings.Cut(part, ":"); ok && name == "password" && !strings.HasPrefix(part, "${") {
			part = password
		}
		if plain, err := url.PathUnescape(part); err == nil && plain != part {
			found = append(found, Literals(name, strings.ReplaceAll(plain, "://", ""))...)
		}
		found = append(found, Literals(name, strings.ReplaceAll(part, "://", ""))...)
		return part
	})
	return found
}

func looksSecret(name, value string) bool {
	switch {
	case plainValue.MatchString(value) && !secretName.MatchString(name), plainName.MatchString(name):
		return false
	case secretName.MatchString(name):
		return len(value) >= 6 && !isFile(value)
	}
	hasDigit := strings.ContainsAny(value, "0123456789")
	return !strings.ContainsAny(value, " ,") && (len(value) >= 16 || len(value) >= 10 && hasDigit)
}

// isFile tells GOOGLE_APPLICATION_CREDENTIALS=/etc/key.json from base64 that starts with a slash.
func isFile(value string) bool {
	return plainValue.MatchString(value) && (!strings.HasPrefix(value, "/") || strings.Contains(value, "."))
}

// SecretMasks returns what to mask of a stored secret: all of it, and the credential within
// one that is a whole header or address, since a server echoes only that part.
func SecretMasks(value string) []string {
	masks := []string{value}
	if scheme, rest, ok := strings.Cut(value, " "); ok && isScheme(scheme) && strings.TrimSpace(rest) != "" {
		masks = append(masks, strings.TrimSpace(rest))
	} else if trimmed := strings.TrimSpace(value); trimmed != value {
		masks = append(masks, trimmed)
	}
	if strings.Contains(value, "://") && !strings.ContainsAny(value, " \n") {
		masks = append(masks, urlLiterals(value)...)
	}
	return masks
}
