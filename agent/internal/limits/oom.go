package limits

import (
	"strconv"
)

// OOM scores, as in oom_score_adj. At -1000 a leak in sssd could never be stopped.
const (
	ProtectedScore = -999
	mostScore      = 1000
)

// SessionScore makes a session the kernel's first choice in a container that
// was started with the given score, even one that may not lower the daemon's.
func SessionScore(container int) int { return min(max(container, 0)+500, mostScore) }

// Score returns a process's OOM score.
func Score(pid int) int {
	score, _ := strconv.Atoi(read("/proc/"+strconv.Itoa(pid), "oom_score_adj")) // one that has ended has none
	return score
}

// SetScore needs the capability SYS_RESOURCE to go below the container's score.
func SetScore(pid, score int) error {
	return write("/proc/"+strconv.Itoa(pid), "oom_score_adj", strconv.Itoa(score))
}

// RaiseOOMScore raises a process's score to at least this one.
func RaiseOOMScore(pid, score int) {
	if Score(pid) < score {
		_ = SetScore(pid, score) // it may have ended
	}
}
