package tree

import (
	"bytes"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/toolcrib/toolcrib/domain/refuse"
)

// MaxCheckpointBytes leaves room for witnesses' signatures.
const MaxCheckpointBytes = 8 << 10

// Checkpoint is a signed head of a tenant's tree.
type Checkpoint struct {
	Origin string `json:"origin" doc:"toolcrib/TENANT"`
	Size   int64  `json:"size" doc:"It covers the events from 1 to this position."`
	Root   string `json:"root"`
	Key    string `json:"key" doc:"The public key that verifies it, which never changes."`
	Note   string `json:"note" doc:"The signed text, which is what to keep."`
}

// Keys is a tenant's key pair, in the forms of the package note.
type Keys struct{ origin, private, Public string }

// KeysOf derives a tenant's keys from an installation's seed.
func KeysOf(seed []byte, tenant string) (Keys, error) {
	k := Keys{origin: "toolcrib/" + tenant}
	derived, err := hkdf.Expand(sha256.New, seed, "toolcrib checkpoints\x00"+tenant, 32)
	if err == nil {
		k.private, k.Public, err = note.GenerateKey(bytes.NewReader(derived), k.origin)
	}
	return k, err
}

// Sign makes a checkpoint: three lines and a signature, as transparency logs write theirs.
func (k Keys) Sign(head tlog.Tree) (Checkpoint, error) {
	signer, err := note.NewSigner(k.private)
	if err != nil {
		return Checkpoint{}, err
	}
	signed, err := note.Sign(&note.Note{Text: fmt.Sprintf("%s\n%d\n%s\n", k.origin, head.N, head.Hash)}, signer)
	return Checkpoint{Origin: k.origin, Size: head.N, Root: head.Hash.String(), Key: k.Public, Note: string(signed)}, err
}

var errMalformed = refuse.Invalid("this is no checkpoint: give all that 'toolcrib audit checkpoint' printed")

// Open checks a checkpoint's signature against a public key, and returns the head that it names.
// It forgives what mail, editors and shells do to line ends and blank space.
func Open(text, key string) (tlog.Tree, error) {
	verifier, err := note.NewVerifier(strings.TrimSpace(key))
	if err != nil {
		return tlog.Tree{}, refuse.Invalid("the key is malformed: give the one that 'toolcrib audit checkpoint' names")
	}
	var lines []string
	for _, line := range strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if line = strings.Join(strings.Fields(line), " "); line != "" {
			lines = append(lines, line)
		}
	}
	if len(lines) < 4 {
		return tlog.Tree{}, errMalformed
	}
	size, badSize := strconv.ParseUint(lines[1], 10, 62)
	root, badRoot := tlog.ParseHash(lines[2])
	_, err = note.Open([]byte(strings.Join(lines[:3], "\n")+"\n\n"+strings.Join(lines[3:], "\n")+"\n"), note.VerifierList(verifier))
	_, unknown := errors.AsType[*note.UnverifiedNoteError](err)
	_, forged := errors.AsType[*note.InvalidSignatureError](err)
	switch {
	case badSize != nil || badRoot != nil || err != nil && !unknown && !forged:
		return tlog.Tree{}, errMalformed
	case lines[0] != verifier.Name():
		return tlog.Tree{}, refuse.Conflict("the checkpoint is of %.60q, and this is %s: use a token of that tenant", lines[0], verifier.Name())
	case unknown:
		return tlog.Tree{}, refuse.Conflict("the checkpoint was signed with another key: it is of another installation, or this one's data was replaced")
	case forged:
		return tlog.Tree{}, refuse.Conflict("the checkpoint's signature does not hold: it was changed after it was signed")
	}
	return tlog.Tree{N: int64(size), Hash: root}, nil
}
