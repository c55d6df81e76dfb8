package mask_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/toolcrib/toolcrib/infra/mask"
)

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func escape(text string) string {
	quoted := quote(text)
	return quoted[1 : len(quoted)-1]
}

func escapeAll(format, text string) string {
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		fmt.Fprintf(&out, format, unit)
	}
	return out.String()
}

func percentAll(text string) string {
	var out strings.Builder
	for _, c := range []byte(text) {
		fmt.Fprintf(&out, "%%%02x", c)
	}
	return out.String()
}

var spellings = map[string]func(string) string{
	"plain":           func(s string) string { return s },
	"JSON":            escape,
	"JSON in JSON":    func(s string) string { return escape(escape(s)) },
	"PHP JSON":        func(s string) string { return strings.ReplaceAll(escape(s), "/", `\/`) },
	"lower \\u":       func(s string) string { return escapeAll(`\u%04x`, s) },
	"upper \\u":       func(s string) string { return escapeAll(`\u%04X`, s) },
	"query":           url.QueryEscape,
	"path":            url.PathEscape,
	"path twice":      func(s string) string { return url.PathEscape(url.PathEscape(s)) },
	"some bytes":      func(s string) string { return strings.NewReplacer("s", "%73", "%", "%25", "\n", "%0A").Replace(s) },
	"some \\u":        func(s string) string { return strings.NewReplacer("s", `\u0073`, "I", `\u0049`).Replace(escape(s)) },
	"every byte":      percentAll,
	"base64":          func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) },
	"base64url":       func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) },
	"base64 in query": func(s string) string { return url.QueryEscape(base64.StdEncoding.EncodeToString([]byte(s))) },
	"hex":             func(s string) string { return hex.EncodeToString([]byte(s)) },
}

var secrets = []string{
	"ghp_16C7e42F292c6912E7710c838347Ae178B4a",
	`p@ss/w&rd "<q>" \ 100%41+é😀`,
	"-----BEGIN KEY-----\nMIIEvQIBADANBg\n-----END KEY-----",
	"hunter2",
	`{"type":"service_account","key":"Is\nMIIEvQ"}`,
}

func TestRule7_EverySpellingOfACredentialIsMasked(t *testing.T) {
	const want = "¡ " + mask.Placeholder + " !\n"
	for _, secret := range secrets {
		m := mask.New(secret)
		for name, spell := range spellings {
			text := "¡ " + spell(secret) + " !\n"
			if got := m.String(text); got != want {
				t.Errorf("%s text of %q: got %q", name, secret, got)
			}
			if got := m.JSON([]byte(quote(text))); string(got) != quote(want) {
				t.Errorf("%s JSON of %q: got %s", name, secret, got)
			}
			var out bytes.Buffer
			w := m.Writer(&out)
			for i := range len(text) {
				_, _ = w.Write([]byte{text[i]})
			}
			if out.String() != want {
				t.Errorf("%s stream of %q: got %q", name, secret, &out)
			}
		}
	}
}

func TestCredentialInsideLongerBase64IsMasked(t *testing.T) {
	m := mask.New(secrets[0])
	for _, user := range []string{"a:", "ab:", "abc:"} {
		encoded := base64.StdEncoding.EncodeToString([]byte(user + secrets[0] + "!"))
		if got := m.String(encoded); len(got) > len(mask.Placeholder)+12 {
			t.Errorf("after %q: got %q", user, got)
		}
	}
}

func TestRule7_ACredentialIsMaskedWhereverBase64BreaksItsLine(t *testing.T) {
	for _, secret := range []string{secrets[0], "0123456789abc", "???>>>???>>>???>>>", tokens(1)[0][:200]} {
		m := mask.New(secret)
		for lead := range 60 {
			encoded := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("-", lead) + secret + "é"))
			want := m.String(encoded)
			for _, width := range []int{60, 64, 76} {
				for _, end := range []string{"\n", "\r\n", "\n    "} {
					wrapped := string(bytes.Join(slices.Collect(slices.Chunk([]byte(encoded), width)), []byte(end)))
					for _, spelling := range []string{"plain", "JSON", "JSON in JSON", "PHP JSON"} {
						got := m.String(spellings[spelling](wrapped))
						got = strings.NewReplacer(`\\n`, "", `\\r`, "", `\n`, "", `\r`, "", `\/`, "/", "\n", "", "\r", "", " ", "").Replace(got)
						if got != want {
							t.Fatalf("%s, %d wide, ending in %q: got %q, want %q", spelling, width, end, got, want)
						}
					}
				}
			}
		}
	}
}

func TestJSONStaysValid(t *testing.T) {
	for _, c := range []struct{ secret, in, want string }{
		{"12345678", `{"pin":9123456780,"n":9007199254740993}`, `{"pin":"[masked]","n":9007199254740993}`},
		{"nabc123", `"x\nabc123"`, `"x[masked]"`},
		{`abc123\`, `"abc123\"x"`, `"[masked]x"`},
		{`{"k":"value"}`, `[{"k":"value"}]`, `[{"[masked]":"[masked]"}]`},
		{"hunter2", `{"hunter2": true}`, `{"[masked]": true}`},
	} {
		if got := mask.New(c.secret).JSON([]byte(c.in)); string(got) != c.want {
			t.Errorf("%s: got %s, want %s", c.in, got, c.want)
		}
	}
}

func TestValuesAddedLaterAreMaskedAndShortOnesAreNot(t *testing.T) {
	var m mask.Masker
	if got := m.String("on fresh-token"); got != "on fresh-token" {
		t.Fatalf("got %q", got)
	}
	m.Add("on", "fresh-token")
	if got := m.String("on fresh-token"); got != "on [masked]" {
		t.Fatalf("got %q", got)
	}
}

func TestStreamEqualsWholeText(t *testing.T) {
	m := mask.New(secrets...)
	var pieces []string
	for _, secret := range secrets {
		pieces = append(pieces, secret, escape(secret), percentAll(secret), secret[:5], " ", "\n", "word")
	}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "text"), "")
		var out bytes.Buffer
		w := m.Writer(&out)
		for rest := text; rest != ""; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "write")
			_, _ = w.Write([]byte(rest[:n]))
			rest = rest[n:]
		}
		if err := w.Flush(); err != nil || out.String() != m.String(text) {
			t.Fatalf("got %q, %v; want %q", &out, err, m.String(text))
		}
	})
}

func FuzzJSON(f *testing.F) {
	f.Add("hunter2", `{"a":"hunter\u0032","b":[1,2]}`)
	f.Add("1234", `[12345,"\u1234"]`)
	f.Add(`a","b`, `["a","b"]`)
	f.Fuzz(func(t *testing.T, secret, document string) {
		m := mask.New(secret)
		if got := m.JSON([]byte(document)); json.Valid([]byte(document)) && !json.Valid(got) {
			t.Fatalf("%q became %q", document, got)
		}
		var planted, masked string
		_ = json.Unmarshal([]byte(quote(document+secret+document)), &planted)
		if err := json.Unmarshal(m.JSON([]byte(quote(planted))), &masked); err != nil {
			t.Fatal(err)
		}
		for piece := range strings.SplitSeq(masked, mask.Placeholder) {
			if len(secret) >= mask.MinLength && strings.Contains(piece, secret) {
				t.Fatalf("%q is left in %q", secret, masked)
			}
		}
	})
}

// tokens returns access tokens as a provider issues them: alike at the start, and about a kilobyte long.
func tokens(n int) []string {
	random, all := rand.NewChaCha8([32]byte{}), make([]string, n)
	for i := range all {
		claims := make([]byte, 700+i%50)
		_, _ = random.Read(claims)
		all[i] = "eyJhbGciOiJSUzI1NiJ9." + base64.RawURLEncoding.EncodeToString(claims)
	}
	return all
}

func TestRule7_EveryTokenOfALongRunStaysMasked(t *testing.T) {
	var m mask.Masker
	all := tokens(100)
	for _, token := range all {
		m.Add(token)
	}
	for i, token := range all {
		for name, spell := range spellings {
			if got := m.String("<" + spell(token) + ">"); got != "<"+mask.Placeholder+">" {
				t.Fatalf("%s of token %d: got %q", name, i, got)
			}
		}
	}
}

func BenchmarkCleanJSON(b *testing.B) {
	picture := make([]byte, 192<<10)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(picture)
	documents := map[string]string{
		"source":  strings.Repeat("\tif err := db.Put(\"key\", v); err != nil { return err }\n", 5000),
		"picture": base64.StdEncoding.EncodeToString(picture),
		"digests": hex.EncodeToString(picture[:128<<10]),
	}
	for name, values := range map[string][]string{
		"key": {"sk-0123456789abcdef"}, "short": {"hunter2"}, "pem": secrets[2:3], "1-token": tokens(1), "300-tokens": tokens(300),
	} {
		m := mask.New(values...)
		for kind, text := range documents {
			b.Run(name+"/"+kind, func(b *testing.B) {
				document := []byte(quote(text))
				b.SetBytes(int64(len(document)))
				for b.Loop() {
					m.JSON(document)
				}
			})
		}
	}
}
