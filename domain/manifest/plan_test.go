package manifest_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/domain/manifest"
	"github.com/toolcrib/toolcrib/domain/refuse"
	"github.com/toolcrib/toolcrib/domain/registry"
)

// scopes deals four roles, and perhaps the tenant, out to registrations of one name.
func scopes(t *rapid.T) []manifest.Server {
	var roles [3][]string
	for _, role := range []string{"a", "b", "c", "d"} {
		if i := rapid.IntRange(0, 3).Draw(t, role); i < len(roles) {
			roles[i] = append(roles[i], role)
		}
	}
	servers := []manifest.Server{}
	for i, held := range append(roles[:], nil) {
		if held != nil || i == len(roles) && rapid.Bool().Draw(t, "tenant") {
			server := registry.Server{Name: "git", Roles: held, Transport: registry.Stdio, Command: []string{rapid.SampledFrom([]string{"x", "y"}).Draw(t, "command")}}
			servers = append(servers, manifest.Server{Server: server, Paused: rapid.Bool().Draw(t, "paused")})
		}
	}
	return servers
}

func described(servers []manifest.Server) (lines []string) {
	for _, s := range servers {
		lines = append(lines, fmt.Sprint(s.Roles, s.Command, s.Paused))
	}
	return slices.Sorted(slices.Values(lines))
}

func TestTheRegistryTakesEveryStepOfAPlanAndThenMatches(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var entry registry.Entry
		current := func() *manifest.Current {
			if len(entry.Registrations) == 0 {
				return &manifest.Current{}
			}
			return &manifest.Current{Servers: []registry.Entry{entry}}
		}
		for round := range 3 {
			apply := manifest.Apply{Manifest: manifest.Manifest{Servers: scopes(t)}, Prune: true}
			plan, err := apply.Plan(current(), nil)
			if round > 0 && refuse.KindOf(err) == refuse.KindConflict { // two registrations swap roles
				continue
			} else if err != nil {
				t.Fatal(err)
			}
			for _, step := range plan.Steps {
				for _, command := range step.Commands {
					events, err := command.(interface {
						Decide(*registry.Entry) ([]event.Event, error)
					}).Decide(&entry)
					if err != nil {
						t.Fatalf("%+v: %v", command, err)
					}
					for _, e := range events {
						entry.Evolve(e, time.Time{})
					}
					if now := described(current().Manifest().Servers); step.Action != manifest.Remove && step.After.Servers[0].Paused {
						active := step.After.Servers[0]
						if active.Paused = false; slices.Contains(now, described([]manifest.Server{active})[0]) {
							t.Fatalf("after %+v a run would get what is to be paused: %v", command, now)
						}
					}
				}
			}
			if got, want := described(current().Manifest().Servers), described(apply.Manifest.Servers); !slices.Equal(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
			if again, err := apply.Plan(current(), nil); err != nil || len(again.Steps) > 0 {
				t.Fatalf("planning again: %+v, %v", again, err)
			}
		}
	})
}
