package access

import (
	"testing"
	"time"
)

func TestALinkAndASignInEachExpire(t *testing.T) {
	var v Visit
	start := time.Unix(1_800_000_000, 0)
	v.Evolve(LinkIssued{Caller: Operator, Proof: "link"}, start)
	if _, err := v.SignIn("link", "browser", start.Add(LinkLife+time.Second)); err == nil {
		t.Error("an expired link signed in")
	}
	then := start.Add(LinkLife)
	events, err := v.SignIn("link", "browser", then)
	if err != nil {
		t.Fatal(err)
	}
	v.Evolve(events[0], then)
	if err := v.Admit("browser", then.Add(VisitLife)); err != nil {
		t.Error(err)
	}
	if v.Admit("browser", then.Add(VisitLife+time.Second)) == nil {
		t.Error("a sign-in outlived its time")
	}
}
