package fleet

import (
	"bytes"
	"encoding/json"
	"io"
	"sync"
	"unicode/utf8"

	"sagent/internal/hint"
	"sagent/internal/printable"
)

// JSON prints a line for each node when it has ended.
func JSON(to io.Writer, parallel int) Sink { return &jsonLines{to: to, limit: keepLimit(parallel)} }

type jsonLines struct {
	mu    sync.Mutex
	to    io.Writer
	limit int
}

type record struct {
	Schema   int     `json:"schema"`
	Node     string  `json:"node"`
	Status   int     `json:"status"`
	Duration float64 `json:"duration"`
	Stdout   string  `json:"stdout"`
	Stderr   string  `json:"stderr"`
	// A string cannot hold what is not UTF-8.
	StdoutBytes []byte  `json:"stdout_base64,omitempty"`
	StderrBytes []byte  `json:"stderr_base64,omitempty"`
	Truncated   bool    `json:"truncated"`
	Error       *string `json:"error"`
	Hint        *string `json:"hint"`
}

func (j *jsonLines) Open(string) (Streams, error) {
	stdout, stderr := newCapture(j.limit), newCapture(j.limit)
	return Streams{stdout, stderr, func(r Result) error { return j.print(r, stdout, stderr) }}, nil
}

func (*jsonLines) Finish() error { return nil }

func (j *jsonLines) print(r Result, stdout, stderr *capture) error {
	// One at a time, since a line can be many times the size of the output.
	j.mu.Lock()
	defer j.mu.Unlock()
	line := record{
		Schema: 1, Node: r.Node, Status: r.Status, Duration: float64(r.Took.Milliseconds()) / 1000,
		Stdout: string(stdout.text()), Stderr: string(stderr.text()), Truncated: stdout.cut() || stderr.cut(),
	}
	if !utf8.ValidString(line.Stdout) {
		line.StdoutBytes = stdout.start
	}
	if !utf8.ValidString(line.Stderr) {
		line.StderrBytes = stderr.start
	}
	if r.Err != nil {
		line.Error = new(r.Err.Error())
	}
	if next := hint.Of(r.Err); next != "" {
		line.Hint = &next
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(line); err != nil {
		return err
	}
	_, err := j.to.Write(printable.JSON(text.Bytes()))
	return err
}
