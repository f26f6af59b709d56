package slurm

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
)

func TestParseNodes(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		want := rapid.SliceOf(rapid.Custom(func(t *rapid.T) Node {
			return Node{rapid.StringMatching(`[a-z][a-z0-9-]{0,9}`).Draw(t, "name"), rapid.StringMatching(`([a-z][a-z/ =-]{0,9}[0-9])?`).Draw(t, "id"), rapid.StringMatching(`[0-9.:]{0,9}`).Draw(t, "address")}
		})).Draw(t, "nodes")
		var text strings.Builder
		for _, n := range want {
			fmt.Fprintf(&text, "NodeName=%s Arch=x86_64 \n   Reason=was NodeName=other InstanceId=old\n", n.Name)
			if n.Address != "" {
				fmt.Fprintf(&text, "   NodeAddr=%s NodeHostName=h \n", n.Address)
			}
			if n.InstanceID != "" {
				fmt.Fprintf(&text, "   InstanceId=%s %s\n", n.InstanceID, rapid.SampledFrom([]string{"", "InstanceType=gpu"}).Draw(t, "type"))
			}
			text.WriteString("\n")
		}
		if got := parseNodes(text.String()); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func FuzzParseNodes(f *testing.F) {
	f.Add("   InstanceId=x\nNodeName=a\n   InstanceId=b InstanceType=c")
	f.Fuzz(func(t *testing.T, text string) {
		if got := parseNodes(text); len(got) > strings.Count(text, "NodeName=") {
			t.Errorf("invented nodes: %v", got)
		}
	})
}
