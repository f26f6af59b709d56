package gather

import (
	"strconv"
	"strings"
)

// stat is what a job's tree of processes needs of /proc/PID/stat. The procfs
// library would read it too, but a task prolog would then wait for its set-up.
type stat struct {
	command    string
	zombie     bool
	runnable   bool
	parentPID  int
	cpuSeconds float64
	started    uint64 // in ticks since boot
}

func parseStat(text string) (s stat, ok bool) {
	// The command may hold brackets and spaces.
	from, to := strings.IndexByte(text, '('), strings.LastIndexByte(text, ')')
	if from < 0 || to < from {
		return stat{}, false
	}
	// The fields are numbered as in proc(5).
	const state, parent, userTime, systemTime, startTime = 3, 4, 14, 15, 22
	const ticksPerSecond = 100
	fields := append(make([]string, state), strings.Fields(text[to+1:])...)
	if ok = len(fields) > startTime; !ok {
		return stat{}, false
	}
	number := func(field int) uint64 {
		n, err := strconv.ParseUint(fields[field], 10, 62)
		ok = ok && err == nil
		return n
	}
	s = stat{
		command: text[from+1 : to], zombie: fields[state] == "Z", runnable: fields[state] == "R", parentPID: int(number(parent)),
		cpuSeconds: float64(number(userTime)+number(systemTime)) / ticksPerSecond, started: number(startTime),
	}
	return s, ok
}
