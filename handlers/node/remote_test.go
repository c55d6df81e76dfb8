package node

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestTheKeysThatTheURLsNameAreKnown(t *testing.T) {
	issuer := httptest.NewTLSServer(nil)
	issuer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	pair := append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw})...)
	files := []string{filepath.Join(t.TempDir(), "kafka.pem"), filepath.Join(t.TempDir(), "esdb.pem")}
	for _, file := range files {
		if err := os.WriteFile(file, pair, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	config := BackendConfig{
		Topics: "kafka://127.0.0.1:1?cert=" + files[0] + "&key=" + files[0],
		Log:    "esdb://127.0.0.1:1?userCertFile=" + files[1] + "&userKeyFile=" + files[1],
	}
	if got := config.KeyFiles(); !slices.Equal(got, files) {
		t.Errorf("got %q, want %q", got, files)
	}
}
