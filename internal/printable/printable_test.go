package printable

import "testing"

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		"a\nb\r\tc\x00":            "a?b??c?",
		"\x1b[2J\u009b2J":          "?[2J?2J",
		"\u0085\u2028\u2029":       "???",
		"a\u202eb\u2066":           "a?b?",
		"\x9b":                     "\ufffd",
		"Zoë\u00a0山田\u3000\u200cه": "Zoë\u00a0山田\u3000\u200cه",
	} {
		if got := Line(text); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestJSONLeavesNothingThatActs(t *testing.T) {
	if got, want := string(JSON([]byte("\"é\u009b\u202e\x7f\"\n"))), `"é\u009b\u202e\u007f"`+"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
