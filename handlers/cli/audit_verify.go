package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/segmentio/encoding/json"
	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/projections/tree"
)

func init() { register("audit", newCheckpointCommand, newVerifyCommand) }

func newCheckpointCommand(a *app) *cobra.Command {
	return a.reading(&cobra.Command{
		Use: "checkpoint", Short: "Print a signed head of the history, to keep elsewhere", Args: takes(),
		Example: "  toolcrib audit checkpoint > january.checkpoint",
		RunE: func(cmd *cobra.Command, _ []string) error {
			checkpoint, err := get[tree.Checkpoint](cmd.Context(), a, "/v1/checkpoint", nil)
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(a, checkpoint)
			}
			if _, err := io.WriteString(a.stdout, manyLines(checkpoint.Note)); err != nil {
				return err
			}
			a.notef("this covers %s; keep it off this machine. Its public key is %s", count(checkpoint.Size, "event"), checkpoint.Key)
			return nil
		},
	})
}

func newVerifyCommand(a *app) *cobra.Command {
	cmd := a.reading(&cobra.Command{
		Use: "verify", Short: "Hash every event again, and fail if one was edited, dropped or moved", Args: takes(),
		Example: `  toolcrib audit verify --checkpoint january.checkpoint
  toolcrib audit verify --checkpoint january.checkpoint --events log.jsonl --key toolcrib/default+1a2b3c4d+AQ...`,
	})
	flags := cmd.Flags()
	path := flags.String("checkpoint", "", "hold the events against the checkpoint in `FILE`")
	events := flags.String("events", "", "verify this `FILE` from 'audit log --json' instead, with no control plane")
	key := flags.String("key", "", "with --events: the checkpoint's public `KEY`")
	cmd.MarkFlagsRequiredTogether("events", "key")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var checkpoint string
		if flags.Changed("checkpoint") {
			if checkpoint, err = parseFile(a, *path, tree.MaxCheckpointBytes, noteOf); err != nil {
				return err
			}
		}
		var verified tree.Verified
		switch {
		case !flags.Changed("events"):
			verified, err = get[tree.Verified](cmd.Context(), a, "/v1/verify", url.Values{"checkpoint": {checkpoint}})
		case checkpoint == "":
			return usagef("--events needs --checkpoint")
		default:
			verified, err = a.verifyExport(*events, checkpoint, *key)
		}
		switch {
		case err != nil:
			return err
		case a.json:
			return printJSON(a, verified)
		case checkpoint == "":
			a.printf("verified %s against this node's own tree", count(verified.Events, "event"))
			a.notef("whoever can write the data could rebuild that tree too: only --checkpoint rules that out")
		default:
			a.printf("verified %s; the checkpoint vouches for the first %d", count(verified.Events, "event"), verified.Checkpoint)
		}
		return nil
	}
	return cmd
}

// open opens a file that the user has named, or stdin for a dash.
func (a *app) open(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(a.stdin), nil
	}
	return os.Open(path)
}

// noteOf takes either form that 'audit checkpoint' prints.
func noteOf(text string) (string, error) {
	if note := gjson.Get(text, "note"); note.Exists() {
		text = note.Str
	}
	if strings.TrimSpace(text) == "" {
		return "", errors.New("it is empty: give all that 'toolcrib audit checkpoint' printed")
	}
	return text, nil
}

// maxLineBytes leaves room for a recorded result in which every byte is escaped.
const maxLineBytes = 16 << 20

func (a *app) verifyExport(path, checkpoint, key string) (_ tree.Verified, err error) {
	var v tree.Verifier
	if v.Checkpoint, err = tree.Open(checkpoint, key); err != nil {
		return tree.Verified{}, err
	}
	f, err := a.open(path)
	if err != nil {
		return tree.Verified{}, err
	}
	defer f.Close()
	lines := bufio.NewScanner(transform.NewReader(f, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), maxLineBytes)
	unsigned := false
	for n := 1; lines.Scan(); n++ {
		var r event.Record
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		if rest, err := json.Parse(line, &r, json.DontCopyRawMessage|json.DontMatchCaseInsensitiveStructFields); err != nil || len(rest) > 0 {
			return tree.Verified{}, fmt.Errorf("%s, line %d: this is no event: give what 'toolcrib audit log --json' printed, without filters", path, n)
		}
		if err := v.Check(&r); err != nil {
			return tree.Verified{}, fmt.Errorf("%s, line %d: %w", path, n, err)
		}
		if !bytes.Equal(line, v.Leaf()) {
			if unsigned = true; !annotates(line, v.Leaf()) {
				return tree.Verified{}, fmt.Errorf("%s, line %d: it is not as it was printed: a key was added, repeated, moved or respelled", path, n)
			}
		}
	}
	if err := lines.Err(); err != nil {
		return tree.Verified{}, fmt.Errorf("cannot read %s: %w", path, err)
	}
	if unsigned {
		a.notef("what the lines have after their data, such as arguments and errors, is outside the tree and was not verified")
	}
	return v.Result()
}

// annotates reports whether a line is a leaf followed only by keys that an export adds. Parsers
// differ on a key that is given twice, so a second "actor" could show a reader what was never hashed.
func annotates(line, leaf []byte) bool {
	rest, ok := bytes.CutPrefix(line, leaf[:len(leaf)-1])
	if !ok || !bytes.HasPrefix(rest, []byte(",")) {
		return false
	}
	gjson.Parse("{" + string(rest[1:])).ForEach(func(key, _ gjson.Result) bool {
		ok = slices.Contains([]string{"outcome", "arguments", "error", "result", "output", "expired"}, key.Str)
		return ok
	})
	return ok
}
