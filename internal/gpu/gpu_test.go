package gpu

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
)

var (
	three = []Device{{UUID: "GPU-aa11"}, {UUID: "GPU-aa22"}, {UUID: "GPU-bb33"}}
	split = []Device{{UUID: "GPU-aa11"}, {UUID: "GPU-cc44", MIG: true, Instances: []Instance{
		{UUID: "MIG-d1", GPU: 1}, {UUID: "MIG-d2", GPU: 1, Compute: 1}, {UUID: "MIG-e1", GPU: 2},
	}}}
	nameless = []Device{{UUID: "GPU-cc44", MIG: true, Instances: []Instance{{GPU: 1}, {GPU: 2}}}}
)

func describe(v View) string {
	var words []string
	for _, ref := range v.Visible {
		words = append(words, strings.TrimSuffix(fmt.Sprintf("%d/%d", ref.Device, ref.Instance), "/-1"))
	}
	if v.Dropped != "" {
		words = append(words, "drops "+v.Dropped)
	}
	if v.Unresolved {
		words = append(words, "?")
	}
	return strings.Join(words, " ")
}

func TestResolve(t *testing.T) {
	const unset = "unset"
	for _, c := range []struct {
		devices                []Device
		variable, driver, want string
	}{
		{three, unset, "", "0 1 2"},
		{three, "", "", ""},
		{three, "2,0", "", "2 0"},
		{three, " 2, +1,-0,", "", "2 1 0"},
		{three, "1gpu,2x", "", "1 2"},
		{three, "0,2,-1,1", "", "0 2 drops -1,1"},
		{three, "0,3,1", "", "0 drops 3,1"},
		{three, "0,,1", "", "0 drops ,1"},
		{three, "all", "", "drops all"},
		{three, "1,1", "", "drops 1,1"},
		{three, "GPU-bb,GPU-AA11", "", "2 0"},
		{three, "GPU-bb,GPU-aa", "", "2 drops GPU-aa"},
		{three, "GPU-bb,0", "", "2 drops 0"},
		{three, "0,GPU-bb", "", "0 drops GPU-bb"},
		{three, "MIG-d1", "", "drops MIG-d1"},
		{three[2:], "2", "", "drops 2"},
		{split, unset, "580.1", "0 1/0 1/2"},
		{split, unset, "535.1", "1/0"},
		{split, "MIG-e1,MIG-d2,MIG-d1", "580.1", "1/2 1/1"},
		{split, "MIG-e1,MIG-d2", "535.1", "1/2"},
		{split, "MIG-GPU-cc44/2/0", "", "1/2"},
		{split, "1", "", "1/0"},
		{nameless, "MIG-e1", "", "?"},
		{[]Device{{}}, "GPU-ff", "", "0"},
	} {
		variable := &c.variable
		if c.variable == unset {
			variable = nil
		}
		if got := describe(Resolve(c.devices, variable, c.driver)); got != c.want {
			t.Errorf("%q on %v: got %q, want %q", c.variable, c.devices, got, c.want)
		}
	}
}

func TestIndicesAndUUIDsAgree(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		order := rapid.SliceOfDistinct(rapid.IntRange(0, 2), rapid.ID).Draw(t, "order")
		var indices, uuids []string
		var want []Ref
		for _, i := range order {
			indices, uuids, want = append(indices, strconv.Itoa(i)), append(uuids, three[i].UUID), append(want, Ref{i, Whole})
		}
		for _, list := range [][]string{indices, uuids} {
			if v := Resolve(three, new(strings.Join(list, ",")), ""); !slices.Equal(v.Visible, want) || v.Dropped != "" {
				t.Fatalf("%q gave %s", list, describe(v))
			}
		}
	})
}

func FuzzResolve(f *testing.F) {
	f.Add("0,GPU-aa,-1")
	f.Add("MIG-GPU-cc44/2/0,MIG-d")
	f.Fuzz(func(t *testing.T, variable string) {
		v := Resolve(split, &variable, "")
		if len(v.Visible) > 3 || !strings.HasSuffix(variable, v.Dropped) {
			t.Fatalf("%q gave %s", variable, describe(v))
		}
	})
}

func TestParseInformation(t *testing.T) {
	for text, want := range map[string]string{
		"Model: \t\t NVIDIA L4\nGPU UUID: \t GPU-1\nDevice Minor: \t 3\nGPU Excluded:\t No\n": "NVIDIA L4 GPU-1 3 true",
		"GPU UUID: \t GPU-????????-????\nDevice Minor: \t 0\n":                                "  0 true",
		"Device Minor: \t 1\nGPU Excluded:\t Yes\n":                                           "  1 false",
		"": "  0 false",
	} {
		if d, ok := parseInformation(text, 0); fmt.Sprintf("%s %s %d %t", d.Name, d.UUID, d.Minor, ok) != want {
			t.Errorf("%q gave %+v, %t", text, d, ok)
		}
	}
}

func FuzzParseInformation(f *testing.F) {
	f.Add("GPU UUID: \t GPU-1\nDevice Minor: \t 3\n")
	f.Fuzz(func(t *testing.T, text string) {
		if d, _ := parseInformation(text, 0); d.Minor < 0 || strings.ContainsAny(d.UUID, "?\n") {
			t.Fatalf("%q gave %+v", text, d)
		}
	})
}

func TestSysfsAddress(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		domain, bus := rapid.Uint32().Draw(t, "domain"), uint32(rapid.Byte().Draw(t, "bus"))
		want := fmt.Sprintf("%04x:%02x:1f.", domain, bus)
		if got := SysfsAddress(fmt.Sprintf("%08X:%02X:1F.7", domain, bus), 0, 0, 0); got != want+"7" {
			t.Fatalf("from the text: %s", got)
		} else if got = SysfsAddress("", domain, bus, 31); got != want+"0" {
			t.Fatalf("from the numbers: %s", got)
		}
	})
}

func FuzzSysfsAddress(f *testing.F) {
	f.Add("00000000:8D:00.1")
	f.Fuzz(func(t *testing.T, text string) {
		if got := SysfsAddress(text, 1, 2, 3); SysfsAddress(got, 0, 0, 0) != got || strings.Trim(got, "0123456789abcdef:.") != "" {
			t.Fatalf("%q gave %q", text, got)
		}
	})
}
