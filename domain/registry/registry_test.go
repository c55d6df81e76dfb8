package registry

import (
	"path"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/toolcrib/toolcrib/domain/access"
	"github.com/toolcrib/toolcrib/domain/event"
	. "github.com/toolcrib/toolcrib/domain/event/eventtest"
	"github.com/toolcrib/toolcrib/domain/refuse"
)

func git(id int64, roles ...string) Server {
	return Server{Name: "git", ID: id, Revision: id, Roles: roles}
}

func TestRule2_WhoGetsWhichServers(t *testing.T) {
	entry := func(events ...event.Event) Entry { return *Given[Entry](t, events...) }
	entries := []Entry{
		entry(ServerRegistered{git(1)}, ServerRegistered{git(2, "reviewer")}),
		entry(ServerRegistered{Server{Name: "deploy", ID: 1, Roles: []string{"ops", "sre"}}}),
		entry(ServerRegistered{Server{Name: "intranet", ID: 1, SelfHostedOnly: true}}),
		entry(ServerRegistered{Server{Name: "mail", ID: 1, Connection: "work"}}),
		entry(ServerRegistered{Server{Name: "wiki", ID: 1}}, ServerPaused{Subject{ID: 1}}),
	}
	for _, c := range []struct {
		Audience
		want []string
	}{
		{Audience{Coding: true}, []string{"git/tenant", "intranet/tenant", "mail/tenant"}},
		{Audience{Coding: true, Role: "sre"}, []string{"git/tenant", "deploy/role ops, sre", "intranet/tenant", "mail/tenant"}},
		{Audience{Coding: true, Role: "reviewer"}, []string{"git/role reviewer", "intranet/tenant", "mail/tenant"}},
		{Audience{Coding: true, Pool: access.Managed}, []string{"git/tenant", "mail/tenant"}},
		{Audience{Coding: true, Untrusted: true}, []string{"git/tenant", "intranet/tenant"}},
		{Audience{Role: "sre"}, nil},
	} {
		var got []string
		for _, v := range Explain(entries, c.Audience) {
			if v.Attached {
				got = append(got, v.Server+"/"+v.Scope)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%+v gets %q, want %q", c.Audience, got, c.want)
		}
	}
}

func TestANameIsRegisteredOnceWithinAScope(t *testing.T) {
	taken := Given[Entry](t, ServerRegistered{git(1)}, ServerRegistered{git(2, "ops", "sre")})
	When(RegisterServer{Server: git(0)}.Decide(taken)).Refused(t, refuse.KindConflict, "scope: tenant")
	When(RegisterServer{Server: git(0, "dev", "sre")}.Decide(taken)).Refused(t, refuse.KindConflict, "scope: role ops, sre")
	When(RegisterServer{Server: git(0, "dev")}.Decide(taken)).Then(t, ServerRegistered{git(3, "dev")})
}

func TestAChangeBuildsOnTheRevisionThatWasRead(t *testing.T) {
	required := Server{Name: "git", ID: 1, Revision: 1, Required: true}
	changed := ServerChanged{Server{Name: "git", ID: 1, Revision: 2, Required: true}}
	When(ChangeServer{git(1)}.Decide(Given[Entry](t, ServerRegistered{git(1)}))).Then(t)
	When(ChangeServer{required}.Decide(Given[Entry](t, ServerRegistered{git(1)}))).Then(t, changed)
	When(ChangeServer{git(1)}.Decide(Given[Entry](t, ServerRegistered{git(1)}, changed))).Refused(t, refuse.KindConflict, "someone else")
}

func TestRule3_OnlyARevocationReachesADispatchedRun(t *testing.T) {
	registered, revoked := ServerRegistered{git(1)}, ServerRevoked{Subject{Name: "git"}, 2}
	removed := ServerRemoved{Subject{Name: "git", ID: 1}}
	before := Ref{Name: "git", ID: 1, Revision: 1, Seen: 1}
	if Given[Entry](t, registered, ServerPaused{Subject{ID: 1}}, removed).Cuts(before) {
		t.Error("pausing and removing cut a dispatched run")
	}
	When(RevokeServer{Selector{Name: "git"}}.Decide(Given[Entry](t, registered, removed))).Then(t, revoked)

	resumed := Given[Entry](t, registered, ServerPaused{Subject{ID: 1}}, revoked, ServerResumed{Subject{ID: 1}})
	if !resumed.Cuts(before) || resumed.Cuts(resumed.Ref(&resumed.Registrations[0])) {
		t.Error("after a resume, a revocation must cut the earlier runs and no later one")
	}
}

func TestMatchAgreesWithPathMatchWhereThereIsNoSlash(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern, name := rapid.StringMatching(`[ab*?]{0,6}`).Draw(t, "pattern"), rapid.StringMatching(`[ab*]{0,8}`).Draw(t, "name")
		if want, _ := path.Match(pattern, name); Match(pattern, name) != want {
			t.Fatalf("want %v", want)
		}
	})
	if !Match("repo*", "repo/list") {
		t.Error("a star must match a slash")
	}
}
