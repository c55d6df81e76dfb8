package event

// Command asks for a change. Its type names it in the API and on topics.
type Command interface {
	CommandType() string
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
