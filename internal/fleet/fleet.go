// Package fleet runs one job on many nodes at once, and presents what they
// print in bounded memory. It writes only to the streams and the directory
// that it is given.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"sagent/internal/hint"
)

// The statuses of a node whose command gave none.
const (
	TimedOut    = 124 // as timeout(1) has it
	Interrupted = 130
	NotReached  = 255
)

// Job runs on one node and returns the exit status. It calls started once the
// node is reached, and must return soon after ctx ends.
type Job func(ctx context.Context, node string, stdout, stderr io.Writer, started func()) (int, error)

// Result is how a node's job ended.
type Result struct {
	Node   string
	Status int
	// Err says why Status is not the command's own.
	Err  error
	Took time.Duration
}

// Sink takes the nodes' output. Open is called from many goroutines.
type Sink interface {
	Open(node string) (Streams, error)
	// Finish comes after the last node.
	Finish() error
}

// Streams are one node's. Close comes after the last write.
type Streams struct {
	Stdout, Stderr io.Writer
	Close          func(Result) error
}

// Plan is what to run where.
type Plan struct {
	Nodes    []string
	Job      Job
	Parallel int
	// Timeout counts from when a node is reached; 0 is none.
	Timeout time.Duration
	Sinks   []Sink
	// Progress may be nil.
	Progress *Progress
}

var errNotStarted = errors.New("not started")

// Run returns a result for each node, in their order. The end of ctx stops the
// jobs that run, and starts no more. The error is a sink's.
func (p Plan) Run(ctx context.Context) (results []Result, err error) {
	results = make([]Result, len(p.Nodes))
	next := make(chan int)
	var workers sync.WaitGroup
	for range min(p.Parallel, len(p.Nodes)) {
		workers.Go(func() {
			for i := range next {
				results[i] = p.visit(ctx, p.Nodes[i])
			}
		})
	}
	for i := range p.Nodes {
		next <- i
	}
	close(next)
	workers.Wait()
	p.Progress.stop()
	for _, sink := range p.Sinks {
		err = errors.Join(err, sink.Finish())
	}
	return results, err
}

func (p Plan) visit(ctx context.Context, node string) (r Result) {
	p.Progress.began(node)
	defer func() { p.Progress.ended(r) }()
	r.Node = node
	var opened []Streams
	var stdout, stderr []io.Writer
	for _, sink := range p.Sinks {
		s, err := sink.Open(node)
		if err != nil {
			r.Status, r.Err = 1, err
			break
		}
		opened, stdout, stderr = append(opened, s), append(stdout, s.Stdout), append(stderr, s.Stderr)
	}
	if ctx.Err() != nil {
		r.Status, r.Err = Interrupted, errNotStarted
	} else if r.Err == nil {
		r = RunOne(ctx, p.Job, node, p.Timeout, io.MultiWriter(stdout...), io.MultiWriter(stderr...))
	}
	for _, s := range opened {
		if err := s.Close(r); err != nil && r.Err == nil {
			r.Status, r.Err = max(r.Status, 1), fmt.Errorf("cannot write the output: %w", err)
		}
	}
	return r
}

// RunOne runs a job on one node, straight to these streams.
func RunOne(ctx context.Context, job Job, node string, timeout time.Duration, stdout, stderr io.Writer) Result {
	limited, stop := context.WithCancel(ctx)
	defer stop()
	clock := time.AfterFunc(time.Duration(1<<62), stop)
	defer clock.Stop()
	began := time.Now()
	status, err := job(limited, node, stdout, stderr, func() {
		if timeout > 0 {
			clock.Reset(timeout)
		}
	})
	switch {
	case err == nil:
	case ctx.Err() != nil:
		status, err = Interrupted, errors.New("interrupted")
	case limited.Err() != nil:
		status, err = TimedOut, hint.With(fmt.Errorf("stopped after %s", timeout), "raise --timeout, if the command needs longer")
	default:
		status = NotReached
	}
	return Result{node, status, err, time.Since(began)}
}
