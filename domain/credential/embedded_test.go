package credential

import (
	"strings"
	"testing"
)

func TestEmbedded(t *testing.T) {
	for text, want := range map[string]string{
		"Server=db;User Id=sa;Password=P@ss(w0rd;Encrypt=true": "P@ss(w0rd",
		"host=db password='hunter22' port=1":                   "hunter22",
		"me:hunter22@tcp(db:3306)/x":                           "hunter22",
		"cd /srv && A_TOKEN=first-one a --api-key second-one":  "first-one second-one",

		"Server=db;Password=${secret:db};":           "",
		"API_KEY=$KEY a --no-token --verbose":        "",
		"serve(port=1, token=os.getenv('T'))":        "",
		"PWD=/home/me/src a --token /run/token.json": "",
	} {
		if got := strings.Join(Embedded(text), " "); got != want {
			t.Errorf("%s gives %q, want %q", text, got, want)
		}
	}
}
