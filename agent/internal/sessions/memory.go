package sessions

import "github.com/prometheus/procfs"

// Resident adds up the resident memory of each uid's processes, in bytes.
// Pages that processes share count once for each.
func Resident() map[int]int64 {
	total := map[int]int64{}
	all, _ := procfs.AllProcs() // without /proc nothing is known
	for _, p := range all {
		if status, err := p.NewStatus(); err == nil {
			total[int(status.UIDs[0])] += int64(status.VmRSS)
		}
	}
	return total
}
