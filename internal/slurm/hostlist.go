package slurm

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// numbered is a host name split before its last digits.
type numbered struct{ stem, digits string }

func splitName(name string) numbered {
	stem := strings.TrimRight(name, "0123456789")
	if len(name)-len(stem) > 18 { // too long for a number
		stem = name
	}
	return numbered{stem, name[len(stem):]}
}

// next keeps leading zeros: 09 is followed by 10, and 009 by 010.
func (n numbered) next() numbered {
	value, _ := strconv.Atoi(n.digits)
	digits := strconv.Itoa(value + 1)
	return numbered{n.stem, strings.Repeat("0", max(0, len(n.digits)-len(digits))) + digits}
}

func (n numbered) compare(other numbered) int {
	return cmp.Or(strings.Compare(n.stem, other.stem), len(n.digits)-len(other.digits), strings.Compare(n.digits, other.digits))
}

// CompareHosts orders names as a host list does: worker-9 before worker-10.
func CompareHosts(a, b string) int { return splitName(a).compare(splitName(b)) }

// FoldHosts writes names as a sorted Slurm host list, each once: worker-[0-3,7].
func FoldHosts(names []string) string {
	hosts := make([]numbered, len(names))
	for i, name := range names {
		hosts[i] = splitName(name)
	}
	slices.SortFunc(hosts, numbered.compare)
	hosts = slices.Compact(hosts)
	var parts []string
	for len(hosts) > 0 {
		end := 1
		for hosts[0].digits != "" && end < len(hosts) && hosts[end].stem == hosts[0].stem {
			end++
		}
		parts, hosts = append(parts, foldStem(hosts[:end])), hosts[end:]
	}
	return strings.Join(parts, ",")
}

func foldStem(hosts []numbered) string {
	if len(hosts) == 1 {
		return hosts[0].stem + hosts[0].digits
	}
	var ranges []string
	for first := 0; first < len(hosts); {
		last := first
		for last+1 < len(hosts) && hosts[last+1] == hosts[last].next() {
			last++
		}
		text := hosts[first].digits
		if last > first {
			text += "-" + hosts[last].digits
		}
		ranges, first = append(ranges, text), last+1
	}
	return hosts[0].stem + "[" + strings.Join(ranges, ",") + "]"
}
