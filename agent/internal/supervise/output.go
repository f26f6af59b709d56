package supervise

import (
	"bufio"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	keptLines   = 32
	quotedLines = 2
)

// outputTail is the latest output of one run of a service.
type outputTail struct {
	mu    sync.Mutex
	lines []string
	ended chan struct{}
}

// followOutput passes each line of output to emit. It outlives the run when
// descendants, such as SSH sessions, still hold the pipe.
func followOutput(output *os.File, emit func(line string)) *outputTail {
	t := &outputTail{ended: make(chan struct{})}
	go func() {
		defer close(t.ended)
		defer output.Close()
		reader := bufio.NewReader(output)
		for {
			chunk, err := reader.ReadSlice('\n')
			if line := withoutTime(strings.TrimSpace(string(chunk))); line != "" {
				t.keep(line)
				emit(line)
			}
			if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
				return
			}
		}
	}()
	return t
}

// withoutTime drops the time stamp that newer Slurm and sssd put first. The
// daemon's log has its own, and a repeat must look like one.
func withoutTime(line string) string {
	const date = "2006-01-02"
	if len(line) <= len(date) || (line[0] != '[' && line[0] != '(') {
		return line
	}
	if _, err := time.Parse(date, line[1:1+len(date)]); err != nil {
		return line
	}
	return strings.TrimLeft(line[strings.IndexAny(line, "])")+1:], ": ")
}

func (t *outputTail) keep(line string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lines = append(t.lines[max(0, len(t.lines)-keptLines+1):], line)
}

// final returns the run's last lines, after a moment for those in the pipe.
func (t *outputTail) final() []string {
	select {
	case <-t.ended:
	case <-time.After(50 * time.Millisecond):
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.lines)
}

// quoteLastLines quotes the end of a program's output, to follow how it ended.
func quoteLastLines(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return ": " + strings.Join(lines[max(0, len(lines)-quotedLines):], " ")
}
