package cli

import (
	"cmp"
	"testing"
	"time"
)

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{"30": 30 * time.Second, "0.5": time.Second / 2, "10 Min": 10 * time.Minute, "1h30m": 90 * time.Minute, "soon": 0, "": 0} {
		var got time.Duration
		if err := (duration{&got}).Set(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q gave %s, %v", text, got, err)
		}
	}
}

func FuzzFlagValues(f *testing.F) {
	f.Add("0401")
	f.Add("1 min 30 sec")
	f.Fuzz(func(t *testing.T, text string) {
		var first, again time.Duration
		if d := (duration{&first}); d.Set(text) == nil && ((duration{&again}).Set(cmp.Or(d.String(), "0")) != nil || again != first) {
			t.Errorf("%s reads back as %s", first, again)
		}
		var number, same *int
		if d := (decimal{&number}); d.Set(text) == nil && ((decimal{&same}).Set(d.String()) != nil || *same != *number) {
			t.Errorf("%d does not read back", *number)
		}
	})
}
