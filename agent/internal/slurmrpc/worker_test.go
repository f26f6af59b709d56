package slurmrpc

import (
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
)

func TestOriginReadsBack(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
		raw := rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "address")
		want, _ := netip.AddrFromSlice(raw)
		frame := make([]byte, headerSize+4)
		if size == 4 {
			slices.Reverse(raw)
			frame = append(be.AppendUint16(frame, familyIPv4), raw...)
		} else {
			frame = append(be.AppendUint32(be.AppendUint16(frame, familyIPv6), 16), raw...)
		}
		if got, err := decodeOrigin(frame); got != want.Unmap() || err != nil {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
		if got, err := decodeOrigin(frame[:rapid.IntRange(0, len(frame)-1).Draw(t, "cut")]); err == nil {
			t.Fatalf("a frame that was cut short gave %v", got)
		}
	})
}

func FuzzDecodeOrigin(f *testing.F) {
	f.Add(encodeSuccess(V2411)[4:])
	f.Fuzz(func(t *testing.T, frame []byte) {
		if address, err := decodeOrigin(frame); address.IsValid() == (err != nil) {
			t.Errorf("got %v, %v", address, err)
		}
	})
}
