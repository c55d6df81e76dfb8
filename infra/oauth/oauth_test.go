package oauth

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/toolcrib/toolcrib/domain/connection"
	"github.com/toolcrib/toolcrib/domain/credential"
)

func serve(t *testing.T, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

func account() *Account {
	return &Account{Settings: connection.Settings{ClientID: "us", ClientSecret: credential.Value{Text: "client-secret-1"}}}
}

func session(tokenURL string) *Session {
	return &Session{Client: Client{ID: "us", TokenURL: tokenURL}, AccessToken: "access-old", RefreshToken: "refresh-old"}
}

func TestRule9_OnlyADeadGrantCountsAsRevoked(t *testing.T) {
	for _, c := range []struct {
		status     int
		body       string
		registered bool
		want       connection.Failure
	}{
		{400, `{"error":"invalid_grant","error_description":"refresh-old of client-secret-1 is spent"}`, false, connection.Revoked},
		{200, `{"error":"bad_refresh_token"}`, false, connection.Revoked},
		{200, `{"ok":false,"error":"invalid_refresh_token"}`, false, connection.Revoked},
		{401, `{"error":"invalid_token"}`, false, connection.Revoked},
		{400, `error=invalid_grant`, false, connection.Revoked},
		{401, `{"error":"invalid_client"}`, true, connection.Revoked},
		{401, `{"error":"invalid_client"}`, false, connection.Refusal},
		{403, `<h1>Blocked by the firewall</h1>`, false, connection.Refusal},
		{200, `{"access_token":"two\nlines"}`, false, connection.Refusal},
		{500, `{"error":"invalid_grant"}`, false, connection.Outage},
		{429, ``, false, connection.Outage},
		{400, `{"error":"temporarily_unavailable"}`, false, connection.Outage},
		{200, `<h1>Back soon, refresh-old</h1>`, false, connection.Outage},
	} {
		s := session(serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		}))
		s.Client.Registered, s.Client.Secret = c.registered, "client-secret-1"
		_, err := account().Refresh(t.Context(), s)
		if err == nil || FailureOf(err) != c.want || strings.Contains(err.Error(), "refresh-old") || strings.Contains(err.Error(), "client-secret-1") {
			t.Errorf("%d %s gave %v, of the kind %d; want %d and no credential", c.status, c.body, err, FailureOf(err), c.want)
		}
	}
}

func TestRepliesAsProvidersWriteThem(t *testing.T) {
	for _, c := range []struct {
		contentType, body, refresh string
		life                       time.Duration
	}{
		{"application/json", `{"access_token":"new","refresh_token":"next","expires_in":3600}`, "next", time.Hour},
		{"application/json", `{"access_token":"new","expires_in":"3600"}`, "refresh-old", time.Hour},
		{"application/json", `{"access_token":"new","expires_in":0}`, "refresh-old", 0},
		{"application/x-www-form-urlencoded", `access_token=new&refresh_token=next&expires_in=3600`, "next", time.Hour},
		{"application/json", `{"access_token":"new","refresh_token":"next","expires_in":3599.9,"error":null}`, "next", time.Hour},
		{"application/json", "\ufeff" + `{"access_token":"new","refresh_token":"","expires_in":""}`, "refresh-old", 0},
		{"text/plain; charset=utf-8", `{"access_token":"new","refresh_token":"next"}`, "next", 0},
		{"text/html", "access_token=new&refresh_token=next\n", "next", 0},
	} {
		got, err := account().Refresh(t.Context(), session(serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", c.contentType)
			fmt.Fprint(w, c.body)
		})))
		if err != nil || got.AccessToken != "new" || got.RefreshToken != c.refresh || cmp.Or(got.Expires, got.Obtained).Sub(got.Obtained).Round(time.Minute) != c.life {
			t.Errorf("%s gave %+v, %v", c.body, got, err)
		}
	}
}

func TestRule9_ARefreshTokenIsSentOnceAndFollowsNoRedirect(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	for name, handle := range map[string]http.HandlerFunc{
		"a redirect": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, elsewhere, http.StatusTemporaryRedirect)
		},
		"a dropped connection": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		requests := make(chan struct{}, 10)
		s := session(serve(t, func(w http.ResponseWriter, r *http.Request) {
			requests <- struct{}{}
			handle(w, r)
		}))
		s.Client.Style = style("client-secret-1", "client_secret_post")
		if _, err := account().Refresh(t.Context(), s); err == nil || len(requests) != 1 {
			t.Errorf("%s gave %v after %d requests", name, err, len(requests))
		}
	}
}

func TestADeviceEndpointMayWantTheSecretInTheForm(t *testing.T) {
	a := account()
	a.TokenURL = serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.PostFormValue("client_secret") != "client-secret-1" {
			http.Error(w, "error=invalid_client", http.StatusUnauthorized)
			return
		}
		fmt.Fprint(w, "device_code=d&user_code=ABCD&interval=2&verification_url=https://id.test/device")
	})
	a.DeviceURL = a.TokenURL
	_, prompt, err := a.Begin(t.Context(), "state", "", nil, nil)
	if want := (connection.Prompt{URL: "https://id.test/device", UserCode: "ABCD", Interval: 2, State: "state"}); err != nil || prompt != want {
		t.Errorf("got %+v, %v", prompt, err)
	}
}

func TestDiscoveryRefusesWhatIsUnsafe(t *testing.T) {
	const sound = `"issuer":"SELF","token_endpoint":"SELF/token","code_challenge_methods_supported":["S256"]`
	for metadata, want := range map[string]string{
		sound + `,"authorization_endpoint":"SELF/authorize"`:                                    "",
		sound + `,"authorization_endpoint":"file:///etc/passwd"`:                                "has no https address",
		sound + `,"authorization_endpoint":"http://id.invalid/authorize"`:                       "has no https address",
		`"issuer":"SELF","token_endpoint":"SELF/token","authorization_endpoint":"SELF/in"`:      "PKCE",
		`"issuer":"SELF/else","token_endpoint":"SELF/token","authorization_endpoint":"SELF/in"`: "is not trusted",
		`"title":"any path gives this page"`:                                                    "publishes no OAuth metadata",
	} {
		a := account()
		a.URL.Text = serve(t, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, "{", strings.ReplaceAll(metadata, "SELF", "http://"+r.Host), "}")
		}) + "/mcp?key=url-secret-1"
		_, prompt, err := a.Begin(t.Context(), "state", connection.DefaultRedirect, nil, nil)
		if said := fmt.Sprint(err); (err == nil) != (want == "") || !strings.Contains(said, want) || strings.Contains(said+prompt.URL, "url-secret-1") {
			t.Errorf("%s gave %v and %s, want %q", metadata, err, prompt.URL, want)
		}
	}
}
