package agent

import (
	"bufio"
	"io"
	"strings"
)

// userRun is the error that a helper without a JSON report has printed.
type userRun struct{ failure string }

func (run *userRun) readComplaints(output io.Reader, _ string) {
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if text, ok := strings.CutPrefix(lines.Text(), "sagent: "); ok {
			run.failure = text
		}
	}
}
