package narrate_test

import (
	"testing"

	"github.com/toolcrib/toolcrib/handlers/narrate"
)

func TestWhatDrawsNothingIsSpeltOutAndWritingIsNot(t *testing.T) {
	const writing = "späť 日本語 می\u200cخواهم \u2764\ufe0f\u200d\U0001f525"
	for text, want := range map[string]string{
		"get\u200b_ticket":        `get\u200b_ticket`,
		"a\U000e0100\u2062\ufeff": `a\U000e0100\u2062\ufeff`,
		"\x1b[2J\u202e\U000e0041": `\x1b[2J\u202e\U000e0041`,
		writing:                   writing,
	} {
		if got := narrate.Visible(text, ""); got != want {
			t.Errorf("got %+q, want %+q", got, want)
		}
	}
}
