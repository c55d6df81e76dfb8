package runner

import "github.com/toolcrib/toolcrib/domain/registry"

// Settings is what the owner of a machine decides about the attempts on it.
// The names in config.toml are those of the flags. Paths are absolute.
type Settings struct {
	Writable    []string `toml:"writable"`
	Hide        []string `toml:"hide"`
	AllowSocket []string `toml:"allow-socket"`
	Unconfined  bool     `toml:"unconfined"`

	// Slots is how many attempts run at once, and Drain how long they may go on once the runner is stopping.
	Slots int               `toml:"slots"`
	Drain registry.Duration `toml:"drain"`

	Limits
}

// Limits is how far the operator of a managed runner lets tenants reach into its machine.
type Limits struct {
	Commands  []string `toml:"allow-command"`
	Writables []string `toml:"allow-writable"`
	Variables []string `toml:"allow-pass-env"`
	Repos     []string `toml:"allow-repo"`
	Addresses []string `toml:"allow-address"`
}

// DefaultSlots is the number of slots unless the settings give one.
const DefaultSlots = 16
