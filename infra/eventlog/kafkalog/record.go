package kafkalog

import (
	"bytes"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"errors"

	"github.com/segmentio/encoding/json"

	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/infra/eventlog"
	"github.com/toolcrib/toolcrib/infra/kafka"
)

// A record's key is the log's id. Its value is a commit, as a line of header and then the body,
// or is empty. Its MAC shows that a node wrote it: else whoever can write
// to the topic could make themselves a token.
const macHeader = "mac"

var errNewer = errors.New("it was written by a newer toolcrib: upgrade this one")

func encode(c *event.Commit) ([]byte, error) {
	value, err := json.Append(make([]byte, 0, 512+len(c.Body)), eventlog.HeaderOf(c), 0)
	return append(append(value, '\n'), c.Body...), err
}

func decode(value []byte) (*event.Commit, error) {
	line, body, _ := bytes.Cut(value, []byte("\n"))
	var header eventlog.Header
	if json.Unmarshal(line, &header) != nil {
		return nil, errNewer
	}
	return header.Commit(body), nil
}

// signer is the key of the MACs.
type signer []byte

func newSigner(seed []byte) (signer, error) {
	return hkdf.Expand(sha256.New, seed, "toolcrib log", 32)
}

func (s signer) sign(key string, value []byte) kafka.Record {
	r := kafka.Record{Key: []byte(key), Value: value}
	r.Headers = []kafka.Header{{Key: macHeader, Value: s.mac(&r)}}
	return r
}

func (s signer) signed(r *kafka.Record) bool { return hmac.Equal(r.Header(macHeader), s.mac(r)) }

func (s signer) mac(r *kafka.Record) []byte {
	key := sha256.Sum256(r.Key) // of one length, so that no byte can move between key and value
	mac := hmac.New(sha256.New, s)
	mac.Write(key[:])
	mac.Write(r.Value)
	return mac.Sum(nil)
}
