package event

import "encoding/json"

// Command asks for a change. Its type names it in the API and on topics.
type Command interface {
	CommandType() string
}

// Envelope is a command as it travels.
type Envelope struct {
	ID   string          `json:"id,omitempty" doc:"A command is applied at most once per id, so it may be sent again with the same one."`
	Type string          `json:"type"`
	Data json.RawMessage `json:"data"`
}

// Outcome is what became of a command that was not refused.
type Outcome struct {
	ID       string   `json:"id"`
	Stream   string   `json:"stream"`
	Events   []string `json:"events" doc:"The types of the events that it caused. Empty if there was nothing to change."`
	Position int64    `json:"position,omitempty" doc:"Of the last of those events."`
	Repeat   bool     `json:"repeat,omitempty" doc:"The id had been applied before, and this is its first outcome."`
	Run      string   `json:"run,omitempty" doc:"The run that it was about, or that it dispatched."`
}

// Class says how long the locker keeps a value.
type Class byte

const (
	// Credential values stay for as long as something names them.
	Credential Class = 's'
	// Content values, such as prompts and call arguments, expire.
	Content Class = 'c'
)

// Seal puts a value in the locker and returns its key.
type Seal func(class Class, value []byte) (key string, err error)

// Sealer is a command that may hold values which must not reach a topic or the log.
type Sealer interface {
	// Seal checks the command, then swaps each such value for its key in the locker.
	Seal(seal Seal) error
}
