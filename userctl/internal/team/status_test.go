package team

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
)

// statusIn returns "in", "out" or the problems.
func statusIn(name, text string) string {
	got := digest(name, text)
	switch {
	case !strings.HasPrefix(got, "{"):
		return got
	case strings.Contains(got, `"active": false`):
		return "out"
	}
	return "in"
}

func TestStatusColumns(t *testing.T) {
	for _, c := range []struct{ labels, cells, want string }{
		{"Active", "yes", "in"},
		{"Active", "No", "out"},
		{"Active?", "x", "in"},
		{"is_active", "0", "out"},
		{"accountEnabled", "FALSE", "out"},
		{"Account Status", "Not active", "out"},
		{"Status", "Left", "out"},
		{"Status", "ACTIVE", "in"},
		{"Disabled", "", "in"},
		{"Disabled", "no", "in"},
		{"Disabled", "X", "out"},
		{"Locked", "locked", "out"},
		{"Suspended", "active", "in"},
		{"Active,Locked", "yes,yes", "out"},
		{"Locked,Active", "yes,null", "out"},
		{"State,Marital status,MFA enabled", "CA,single,no", "in"},
		{"Active", "", "2: active is blank"},
		{"uid,Active", "2001", "2: active is blank"},
		{"Status", "x", `2: status is "x"`},
		{"Status", "Postdoc", "rename the column"},
		{"Left", "2026-01-31", `2: left is "2026-01-31"`},
		{"Actve", "no", "1: \"Actve\" is not a field; did you mean active?"},
		{"HR status", "Terminated", `2: the column "HR status" says "Terminated"`},
		{"Active on the cluster", "no", `2: the column "Active on the cluster" says "no"`},
	} {
		if got := statusIn(".csv", "name,"+c.labels+"\na,"+c.cells+"\n"); got != c.want && (len(c.want) < 4 || !strings.Contains(got, c.want)) {
			t.Errorf("%s = %s: got %s, want %s", c.labels, c.cells, got, c.want)
		}
	}
}

func TestAStatusMeansTheSameInEachFormat(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		anyCase := func(list, label string) string {
			word := rapid.SampledFrom(strings.Fields(list)).Draw(t, label)
			return rapid.SampledFrom([]string{word, strings.ToUpper(word)}).Draw(t, "case")
		}
		negated, yes := rapid.Bool().Draw(t, "negated"), rapid.Bool().Draw(t, "yes")
		label := anyCase(map[bool]string{false: "active enabled status", true: "disabled locked inactive suspended"}[negated], "label")
		value, in := anyCase(map[bool]string{true: "yes true 1", false: "no false 0"}[yes], "value"), yes != negated
		if rapid.Bool().Draw(t, "in words") {
			value, in = anyCase(map[bool]string{true: "active enabled", false: "inactive left disabled"}[yes], "value"), yes
		}
		for name, text := range map[string]string{
			".csv": "name,L\na,V\n", ".yaml": "- name: a\n  L: V\n", ".json": `[{"name": "a", "L": "V"}]`,
		} {
			text = strings.NewReplacer("L", label, "V", value).Replace(text)
			if got := statusIn(name, text); got != map[bool]string{true: "in", false: "out"}[in] {
				t.Fatalf("%q: got %s", text, got)
			}
		}
	})
}
