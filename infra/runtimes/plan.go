package runtimes

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// object is a piece of a runtime's config. Its shape is the vendor's, and much of it is the user's, passed through unread.
type object = map[string]any

// startTimeout is how long a runtime waits for a server. The proxy has them up already, so this only covers a busy machine.
const startTimeout = time.Minute

// callTimeout lets the proxy's own deadline come first, so that the agent is told why a call ended.
func (s Server) callTimeout() time.Duration { return max(s.Timeout, startTimeout) + 30*time.Second }

// A plan is a Launch in the making. Its methods keep the first error, so that an adapter reads as a list.
type plan struct {
	Job
	env    environment
	launch Launch
	last   []string // arguments that follow the user's
	err    error
}

func (p *plan) fail(err error) { p.err = cmp.Or(p.err, err) }

func (p *plan) args(args ...string) { p.launch.Args = append(p.launch.Args, args...) }

// model passes the agent's model, if it has one.
func (p *plan) model(flag string) {
	if p.Model != "" {
		p.args(flag, p.Model)
	}
}

func (p *plan) headers() object { return object{"Authorization": "Bearer " + p.Token} }

// entries describes each server under its name.
func (p *plan) entries(entry func(Server) object) object {
	all := object{}
	for _, s := range p.Servers {
		all[s.Name] = entry(s)
	}
	return all
}

// write puts a file in the run home and returns its path.
func (p *plan) write(name string, data []byte) string {
	path := filepath.Join(p.Home, name)
	p.fail(os.MkdirAll(filepath.Dir(path), 0o700))
	p.fail(os.WriteFile(path, data, 0o600))
	return path
}

func (p *plan) writeJSON(name string, config object) string { return p.write(name, p.json(config)) }

func (p *plan) json(config object) []byte {
	data, err := json.Marshal(config)
	p.fail(err)
	return data
}

// userPath is the folder that a variable of the runner's names, or else its usual place in the user's home.
func (p *plan) userPath(variable, usual string) string {
	return cmp.Or(newEnvironment(p.Environ)[variable], filepath.Join(p.env["HOME"], usual))
}

// stateDir lets the runtime write a folder of its own. The sandbox can grant only what exists.
func (p *plan) stateDir(dir string) {
	p.fail(os.MkdirAll(dir, 0o700))
	p.launch.Writable = append(p.launch.Writable, dir)
}

// stateFile is stateDir for a JSON file.
func (p *plan) stateFile(path string) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		p.fail(os.WriteFile(path, []byte("{}"), 0o600))
	}
	p.launch.Writable = append(p.launch.Writable, path)
}
