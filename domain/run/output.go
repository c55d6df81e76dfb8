package run

import "github.com/toolcrib/toolcrib/domain/event"

// OutputKind is the kind of an attempt's stream of output. Its version counts bytes.
const OutputKind = "output"

// OutputStream names an attempt's stream of output.
func OutputStream(attempt string) string { return OutputKind + "/" + attempt }

// MaxOutputChunkBytes bounds one piece of output.
const MaxOutputChunkBytes = 1 << 20

// Output is a piece of what an agent printed, masked, starting at byte From.
type Output struct {
	From int64  `json:"from"`
	Data []byte `json:"data"`
}

// OutputWritten points at such a piece in the locker.
type OutputWritten struct {
	Key   string `json:"key"`
	Bytes int    `json:"bytes"`
}

func (OutputWritten) Type() string { return "output.written" }

func init() { event.Register[OutputWritten]() }
