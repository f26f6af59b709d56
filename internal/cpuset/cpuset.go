// Package cpuset holds sets of CPUs, cores or NUMA nodes, and reads and writes
// them as the kernel does: 0-7,64-71. It touches nothing.
package cpuset

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// Limit is above every member. It is the most CPUs that Linux can be built for.
const Limit = 8192

// usualBytes hold the bitmap of most machines, so that it is built on the stack.
const usualBytes = 64

// Set is a value: equal sets are ==, and the zero Set is empty.
type Set struct{ bitmap string }

func fromBitmap(bitmap []byte) Set {
	end := len(bitmap)
	for end > 0 && bitmap[end-1] == 0 {
		end--
	}
	return Set{string(bitmap[:end])}
}

// Of leaves out numbers that a Set cannot hold.
func Of(members ...int) Set {
	bitmap := make([]byte, 0, usualBytes)
	for _, n := range members {
		if n >= 0 && n < Limit {
			bitmap = grown(bitmap, n)
			bitmap[n/8] |= 1 << (n % 8)
		}
	}
	return fromBitmap(bitmap)
}

func grown(bitmap []byte, n int) []byte {
	return append(bitmap, make([]byte, max(0, n/8+1-len(bitmap)))...)
}

// Parse reads a list. An empty one is the empty set.
func Parse(list string) (Set, error) {
	if list = strings.TrimSpace(list); list == "" {
		return Set{}, nil
	}
	bitmap := make([]byte, 0, usualBytes)
	for part := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(to, 10, 16)
		if firstErr != nil || lastErr != nil || first > last || last >= Limit {
			return Set{}, fmt.Errorf("%.20q is not a number or a range below %d", part, Limit)
		}
		bitmap = grown(bitmap, int(last))
		for n := first; n <= last; n++ {
			if n%8 == 0 && n+7 <= last {
				bitmap[n/8], n = 0xff, n+7
			} else {
				bitmap[n/8] |= 1 << (n % 8)
			}
		}
	}
	return fromBitmap(bitmap), nil
}

// Has reports whether n is a member.
func (s Set) Has(n int) bool {
	return n >= 0 && n/8 < len(s.bitmap) && s.bitmap[n/8]&(1<<(n%8)) != 0
}

// Empty reports whether there is no member.
func (s Set) Empty() bool { return s.bitmap == "" }

// Len counts the members.
func (s Set) Len() (n int) {
	for i := range len(s.bitmap) {
		n += bits.OnesCount8(s.bitmap[i])
	}
	return n
}

// All yields the members in order.
func (s Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range len(s.bitmap) {
			for b := s.bitmap[i]; b != 0; b &= b - 1 {
				if !yield(8*i + bits.TrailingZeros8(b)) {
					return
				}
			}
		}
	}
}

// List returns the members in order, and nil for none.
func (s Set) List() []int { return slices.Collect(s.All()) }

// Union returns the members of either set.
func (s Set) Union(other Set) Set {
	if len(s.bitmap) < len(other.bitmap) {
		s, other = other, s
	}
	if other.Empty() {
		return s
	}
	bitmap := []byte(s.bitmap)
	for i := range len(other.bitmap) {
		bitmap[i] |= other.bitmap[i]
	}
	return Set{string(bitmap)}
}

// Intersect returns the members of both sets.
func (s Set) Intersect(other Set) Set {
	bitmap := []byte(s.bitmap[:min(len(s.bitmap), len(other.bitmap))])
	for i := range bitmap {
		bitmap[i] &= other.bitmap[i]
	}
	return fromBitmap(bitmap)
}

// Index counts the members below n, which must be one.
func (s Set) Index(n int) int {
	return Set{s.bitmap[:n/8]}.Len() + bits.OnesCount8(s.bitmap[n/8]&(1<<(n%8)-1))
}

// Overlaps reports whether the sets have a member in common.
func (s Set) Overlaps(other Set) bool { return !s.Intersect(other).Empty() }

// End is above every member.
func (s Set) End() int { return 8 * len(s.bitmap) }

// AppendKey adds bytes that no other set's start with, for a hash.
func (s Set) AppendKey(key []byte) []byte {
	return append(binary.AppendUvarint(key, uint64(len(s.bitmap))), s.bitmap...)
}

func (s Set) String() string { return Format(s.List()) }

// MarshalJSON writes the list as a string, and the empty set as null.
func (s Set) MarshalJSON() ([]byte, error) {
	if s.Empty() {
		return []byte("null"), nil
	}
	return []byte(`"` + s.String() + `"`), nil
}

// UnmarshalText is Parse.
func (s *Set) UnmarshalText(text []byte) (err error) {
	*s, err = Parse(string(text))
	return err
}

// Format writes sorted numbers of any size as a list.
func Format(sorted []int) string {
	var ranges []string
	for last := 0; last < len(sorted); last++ {
		first := last
		for last+1 < len(sorted) && sorted[last+1] == sorted[last]+1 {
			last++
		}
		text := strconv.Itoa(sorted[first])
		if last > first {
			text += "-" + strconv.Itoa(sorted[last])
		}
		ranges = append(ranges, text)
	}
	return strings.Join(ranges, ",")
}
