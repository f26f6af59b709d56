package limits

import (
	"strconv"
)

// OOM scores, as in oom_score_adj. At -1000 a leak in sssd could never be stopped.
const (
	protectedScore = -999
	maxScore       = 1000
)

// sessionScore makes a session the kernel's first choice in a container that
// was started with the given score, even one that may not lower the daemon's.
func sessionScore(container int) int { return min(max(container, 0)+500, maxScore) }

// oomScore returns a process's OOM score.
func oomScore(pid int) int {
	score, _ := strconv.Atoi(read("/proc/"+strconv.Itoa(pid), "oom_score_adj")) // one that has ended has none
	return score
}

// setOOMScore needs the capability SYS_RESOURCE to go below the container's score.
func setOOMScore(pid, score int) error {
	return write("/proc/"+strconv.Itoa(pid), "oom_score_adj", strconv.Itoa(score))
}

// raiseOOMScore raises a process's score to at least this one.
func raiseOOMScore(pid, score int) {
	if oomScore(pid) < score {
		_ = setOOMScore(pid, score) // it may have ended
	}
}
