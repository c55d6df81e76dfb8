package workspace

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A SetupFile is a change to a JSON file in the working directory that lasts for one attempt.
type SetupFile struct {
	Path    string                     // relative to the working directory
	Key     string                     // the top-level object to change
	Members map[string]json.RawMessage // each replaces, whole, any member of the same name
	// Exclusive drops the object's other members. With no Members, a missing file is then left missing.
	Exclusive bool
}

// merge applies f to a file's content. It takes comments and trailing commas, and gives plain JSON, which every reader takes.
func (f SetupFile) merge(original []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), original)
	if err != nil {
		return nil, err
	}
	// The parser recurses, so depth is bounded before it starts.
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxSetupContainers {
		return nil, fmt.Errorf("it has over %d objects and lists", maxSetupContainers)
	}
	// As an array's content, a file that is empty or all comments parses too.
	if text, err = hujson.Standardize(slices.Concat([]byte("["), text, []byte("\n]"))); err != nil {
		return nil, err
	}
	var documents []map[string]json.RawMessage
	if json.Unmarshal(text, &documents) != nil || len(documents) > 1 {
		return nil, errors.New("it is not a JSON object")
	}
	document := map[string]json.RawMessage{}
	if len(documents) == 1 {
		maps.Copy(document, documents[0])
	}

	var existing map[string]json.RawMessage
	if raw, ok := document[f.Key]; ok && !f.Exclusive && json.Unmarshal(raw, &existing) != nil {
		return nil, fmt.Errorf("its %q is not an object", f.Key)
	}
	members := map[string]json.RawMessage{}
	maps.Copy(members, existing)
	maps.Copy(members, f.Members)
	if document[f.Key], err = json.Marshal(members); err != nil {
		return nil, err
	}
	merged, err := json.MarshalIndent(document, "", "  ")
	return append(merged, '\n'), err
}
