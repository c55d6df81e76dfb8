package cluster

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/toolcrib/toolcrib/e2e/broker"
	"github.com/toolcrib/toolcrib/e2e/crib"
	"github.com/toolcrib/toolcrib/infra/kafka"
)

func init() { onOneBroker["TLS and SASL"] = tlsAndSASL }

const kafkaPassword = "the-password-for-kafka"

// guarded is the shared broker's second listener, which wants TLS and a login.
var guarded struct{ address, ca string }

func withGuardedListener(t *testing.T) broker.Options {
	issuer := httptest.NewTLSServer(nil)
	issuer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
	crib.Must(t, err)
	certificate, keys := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}), filepath.Join(t.TempDir(), "keys.pem")
	guarded.address, guarded.ca = broker.FreeAddress(t), filepath.Join(t.TempDir(), "ca.pem")
	crib.Must(t, os.WriteFile(guarded.ca, certificate, 0o600))
	crib.Must(t, os.WriteFile(keys, append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), certificate...), 0o600))
	return broker.Options{
		Format: []string{"--add-scram", "SCRAM-SHA-512=[name=crib,password=" + kafkaPassword + "]", "--add-scram", "SCRAM-SHA-256=[name=crib,password=" + kafkaPassword + "]"},
		Settings: func(listeners string) string {
			return fmt.Sprintf(`listeners=%s,SASL_SSL://%s
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL
ssl.keystore.type=PEM
ssl.keystore.location=%s
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_crib="%s";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=%[5]s
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=%[5]s
`, listeners, guarded.address, keys, kafkaPassword, "org.apache.kafka.common.security.scram.ScramLoginModule required;")
		},
	}
}

func tlsAndSASL(t *testing.T, k *broker.Cluster) {
	_, prefix, _ := strings.Cut(k.URL(), "?")
	machine := func(options, password string) *node {
		s := newSite(t, "kafka://crib@"+guarded.address+"?"+prefix+options)
		s.env = append(slices.Clone(s.env), kafka.PasswordVariable+"="+password)
		return s.machine()
	}
	trusting := "&ca=" + guarded.ca
	machine("&tls=true", kafkaPassword).refuses("certificate")
	machine(trusting, "another").refuses("SASL")
	machine("&sasl=plain", kafkaPassword).refuses("in the clear")
	for i, mechanism := range []string{"", "&sasl=scram-sha-256", "&sasl=plain"} {
		n := machine(trusting+mechanism, kafkaPassword)
		n.start()
		n.Pipe("value", "secret", "set", fmt.Sprint("s", i))
		wantIn(t, n.Run("secret", "list"), "s0")
		if i == 0 { // a group signs in through another part of the client
			o := newOutsider(t, "kafka://"+k.Addresses()+"?"+prefix)
			key := o.save("key.jwk", n.Run("key", "add", "ci", "--as", "admin"))
			wantIn(t, o.Pipe(`{"type": "agent.add", "data": {"name": "a", "command": ["true"]}}`, "publish", "-", "--key", key), "agent.added")
		}
		if n.stop(); strings.Contains(n.process.Output(), kafkaPassword) {
			t.Fatalf("the node has logged the password: %s", n.process.Output())
		}
	}
}
