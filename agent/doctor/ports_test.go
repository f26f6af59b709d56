package doctor

import (
	"fmt"
	"net/netip"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
)

func TestPortRanges(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		want := portRange{rapid.Uint16().Draw(t, "first"), rapid.Uint16().Draw(t, "last")}
		got := parsePorts(fmt.Sprintf("%d-%d", want.first, want.last))
		if want.first == 0 || want.last < want.first {
			want = portRange{}
		}
		if got != want {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
	taken, err := portRange{}.listen()
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	port := netip.MustParseAddrPort(taken.Addr().String()).Port()
	if _, err := (portRange{port, port}).listen(); err == nil {
		t.Error("a full range gave a port")
	}
}
