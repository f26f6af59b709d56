// Package fleet runs one job on many nodes at once, and presents what they
// print in bounded memory. It writes only to the streams and the directory
// that it is given, and to a temporary file for a large input.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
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
	// These may be nil. Input is the one that Job reads.
	Progress *Progress
	Stall    *Stall
	Input    *Input
}

var errNotStarted = errors.New("not started")

// Run returns a result for each node, in their order. The end of ctx stops the
// jobs that run, and starts no more. If input or output fails, those that run
// go on, and no more are started. The error is a sink's.
func (p Plan) Run(ctx context.Context) (results []Result, err error) {
	results = make([]Result, len(p.Nodes))
	next := make(chan int)
	var workers sync.WaitGroup
	var outputFailed atomic.Bool
	for range min(p.Parallel, len(p.Nodes)) {
		workers.Go(func() {
			for i := range next {
				results[i] = p.runToSinks(ctx, p.Nodes[i], &outputFailed)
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

func (p Plan) runToSinks(ctx context.Context, node string, outputFailed *atomic.Bool) (r Result) {
	p.Progress.began(node)
	defer func() { p.Progress.ended(r) }()
	r.Node = node
	var opened []Streams
	var writers []*discardOnError
	var stdout, stderr []io.Writer
	for _, sink := range p.Sinks {
		s, err := sink.Open(node)
		if err != nil {
			r.Status, r.Err = 1, err
			break
		}
		out, errs := &discardOnError{to: s.Stdout, failed: outputFailed}, &discardOnError{to: s.Stderr, failed: outputFailed}
		opened, writers, stdout, stderr = append(opened, s), append(writers, out, errs), append(stdout, out), append(stderr, errs)
	}
	switch {
	case ctx.Err() != nil:
		r.Status, r.Err = Interrupted, errNotStarted
	case outputFailed.Load():
		r.Status, r.Err = 1, fmt.Errorf("%w, since the output of another node could not be written", errNotStarted)
	case p.Input.Err() != nil:
		r.Status, r.Err = 1, fmt.Errorf("%w, since the input could not be read", errNotStarted)
	case r.Err == nil:
		r = p.RunOne(ctx, node, io.MultiWriter(stdout...), io.MultiWriter(stderr...))
	}
	lost := func(err error) {
		if err != nil && r.Err == nil {
			outputFailed.Store(true)
			r.Status, r.Err = max(r.Status, 1), fmt.Errorf("it ran to its end, with exit status %d, but its output could not be written: %w", r.Status, err)
		}
	}
	for _, w := range writers {
		lost(w.err)
	}
	for _, s := range opened {
		lost(s.Close(r))
	}
	return r
}

// discardOnError drops all after a failed write, so that a full volume stops no command halfway.
type discardOnError struct {
	to     io.Writer
	failed *atomic.Bool
	err    error
}

func (w *discardOnError) Write(data []byte) (int, error) {
	if w.err == nil {
		if _, w.err = w.to.Write(data); w.err != nil {
			w.failed.Store(true)
		}
	}
	return len(data), nil
}

// RunOne runs the job on one node, straight to these streams.
func (p Plan) RunOne(ctx context.Context, node string, stdout, stderr io.Writer) Result {
	limited, stop := context.WithCancel(ctx)
	defer stop()
	timer := time.AfterFunc(time.Duration(1<<62), stop)
	defer timer.Stop()
	stuck := time.AfterFunc(time.Duration(1<<62), p.Stall.giveUp)
	defer stuck.Stop()
	began := time.Now()
	status, err := p.Job(limited, node, stdout, stderr, func() {
		if p.Timeout > 0 {
			timer.Reset(p.Timeout)
			stuck.Reset(p.Timeout + stallGrace)
		}
	})
	switch {
	case err == nil:
	case ctx.Err() != nil:
		status, err = Interrupted, errors.New("interrupted")
	case limited.Err() != nil:
		status, err = TimedOut, hint.With(fmt.Errorf("stopped after %s", p.Timeout), "raise --timeout, if the command needs longer")
	default:
		status = NotReached
	}
	return Result{node, status, err, time.Since(began)}
}
