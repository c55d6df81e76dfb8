package credential

import (
	"slices"
	"testing"

	. "github.com/toolcrib/toolcrib/domain/event/eventtest"
	"github.com/toolcrib/toolcrib/domain/refuse"
)

func TestASecretsVersionsGoOnAfterItsRemoval(t *testing.T) {
	set := SecretSet{Name: "pat", Version: 1, Key: "k1"}
	When(SetSecret{Name: "pat", Key: "k1"}.Decide(Given[Secret](t))).Then(t, set)
	When(SetSecret{Name: "pat", Key: "k2"}.Decide(Given[Secret](t, set, SecretRemoved{"pat"}))).Then(t, SecretSet{Name: "pat", Version: 2, Key: "k2"})
}

func TestASecretInUseIsRemovedOnlyByForce(t *testing.T) {
	stored := Given[Secret](t, SecretSet{Name: "pat", Version: 1, Key: "k1"})
	When(RemoveSecret{Name: "pat"}.Decide(stored, []string{"server git"})).Refused(t, refuse.KindConflict, "used by server git")
	When(RemoveSecret{Name: "pat", Force: true}.Decide(stored, []string{"server git"})).Then(t, SecretRemoved{"pat"})
	When(RemoveSecret{Name: "pat"}.Decide(Given[Secret](t), nil)).Refused(t, refuse.KindNotFound, "no secret")
}

func TestRule8_WhatIsShownOfAURLHoldsNoKey(t *testing.T) {
	for typed, want := range map[string]string{
		"https://example.com/v1/mcp":                         "https://example.com/v1/mcp",
		"https://example.com/api/3/2010-04-01/Accounts/4711": "https://example.com/api/3/2010-04-01/Accounts/***",
		"https://me:KEY@example.com/mcp":                     "https://***@example.com/mcp",
		"https://example.com/s/K3Y/mcp":                      "https://example.com/s/***/mcp",
		"https://example.com/mcp?key=KEY&KEY#KEY":            "https://example.com/mcp?key=***&***#***",
		"https://example.com/mcp?key=${secret:pat}":          "https://example.com/mcp?key=${secret:pat}",
		"https://example.com/mcp?key=K${secret:pat}Y":        "https://example.com/mcp?key=***${secret:pat}***",
	} {
		if got := ShowURL(typed); got != want {
			t.Errorf("%s shows as %s, want %s", typed, got, want)
		}
	}
}

func TestOnlyLiteralsThatLookLikeCredentialsAreMasked(t *testing.T) {
	for _, c := range []struct {
		name, text string
		want       []string
	}{
		{"API_KEY", "hunter22", []string{"hunter22"}},
		{"Authorization", "Bearer abc123def", []string{"abc123def"}},
		{"DATABASE_URL", "postgres://app:p%40ssw0rd@db/app", []string{"p@ssw0rd", "p%40ssw0rd"}},
		{"ANYTHING", "0123456789abcdef0123", []string{"0123456789abcdef0123"}},
		{"SLACK_TOKEN_USER", "xoxp-12-0a1b2c3d4e5f", []string{"xoxp-12-0a1b2c3d4e5f"}},
		{"AUTH_TYPE", "client_credentials", nil},
		{"DEFAULT_SCHEMA", "analytics_warehouse_2024", nil},
		{"REMOTE", "https://example.com/our-platform-team/billing-service.git", nil},
		{"PASSWORD", "correct-horse-battery", []string{"correct-horse-battery"}},
		{"ACCOUNT", "fadedbee-41d4-4a71-a716-446655440000", []string{"fadedbee-41d4-4a71-a716-446655440000"}},
		{"MAX_TOKENS", "100000", nil},
		{"AUTH_PROVIDER", "google", nil},
		{"LOG_LEVEL", "debug", nil},
		{"AWS_REGION", "ap-southeast-2", nil},
		{"GOOGLE_APPLICATION_CREDENTIALS", "/etc/keys/app.json", nil},
	} {
		if got := Literals(c.name, c.text); !slices.Equal(got, c.want) {
			t.Errorf("%s=%s masks %q, want %q", c.name, c.text, got, c.want)
		}
	}
}

func TestRule7_ACredentialWithinAValueIsMasked(t *testing.T) {
	for text, want := range map[string][]string{
		`{"Authorization": "Bearer ntn_123456", "Notion-Version": "2022-06-28"}`:                {"ntn_123456"},
		`{"auth": {"api_key": "two\nlines"}, "token_uri": "https://example.com/token", "n": 1}`: {"two\nlines"},
		`{"db": "postgres://app:hunter22@db/app", "keyboard": false}`:                           {"hunter22"},
		"Server=db;User Id=administrator;Password=hunter22;Encrypt=True":                        {"hunter22"},
		"host=db password='hunter 22' sslkey=/etc/ssl/db.key":                                   {"hunter 22"},
		"--no-auth --verbose --token hunter22 -Dapi.key=hunter23 --region ap-southeast-2":       {"hunter22", "hunter23"},
		"Authorization: Bearer hunter22, Accept: application/json":                              {"hunter22"},
		"Answer in English, and keep the keys sorted":                                           nil,
	} {
		if got := SecretMasks(text)[1:]; !slices.Equal(got, want) {
			t.Errorf("the secret %s masks %q, want %q", text, got, want)
		}
		for _, part := range want {
			if got := LiteralMasks("SETTINGS", text); !slices.Contains(got, part) {
				t.Errorf("the literal %s masks %q, and not %q", text, got, part)
			}
		}
	}
	if got := LiteralMasks("HEADERS", `{"Authorization": "Bearer ${secret:notion-token}", "Accept": "text/plain"}`); len(got) > 0 {
		t.Errorf("around a reference, %q is masked", got)
	}
}

func TestASecretInAURLStaysOnePartOfIt(t *testing.T) {
	got := ExpandURL("https://me:${secret:a}@example.com/x?k=${secret:a}", func(string) string { return "a/b+c #" })
	if want := "https://me:a%2Fb%2Bc%20%23@example.com/x?k=a%2Fb%2Bc%20%23"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
