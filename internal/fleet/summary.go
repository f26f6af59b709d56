package fleet

import (
	"fmt"
	"strings"

	"sagent/internal/english"
	"sagent/internal/hint"
	"sagent/internal/slurm"
)

// Status is the highest of the nodes' statuses.
func Status(results []Result) (status int) {
	for _, r := range results {
		status = max(status, r.Status)
	}
	return status
}

// Summary says what went wrong where, and ends in a host list of all the nodes
// that failed. It is "" when none did.
func Summary(results []Result) string {
	type failure struct {
		reason, hint string
		nodes        []string
	}
	var failures []*failure
	var failed []string
	byReason := map[string]*failure{}
	for _, r := range results {
		if r.Status == 0 {
			continue
		}
		reason := fmt.Sprint("exit status ", r.Status)
		if r.Err != nil {
			reason = r.Err.Error()
		}
		if byReason[reason] == nil {
			byReason[reason] = &failure{reason: reason, hint: hint.Of(r.Err)}
			failures = append(failures, byReason[reason])
		}
		byReason[reason].nodes, failed = append(byReason[reason].nodes, r.Node), append(failed, r.Node)
	}
	if failed == nil {
		return ""
	}
	// Some errors quote text from a server.
	oneLine := func(text string) []byte {
		return appendVisible(nil, []byte(strings.ReplaceAll(fmt.Sprintf("%.500s", text), "\n", "; ")))
	}
	var text strings.Builder
	for _, f := range failures {
		fmt.Fprintf(&text, "sagent: %s: %s\n", slurm.FoldHosts(f.nodes), oneLine(f.reason))
		if f.hint != "" {
			fmt.Fprintf(&text, "hint: %s\n", oneLine(f.hint))
		}
	}
	fmt.Fprintf(&text, "sagent: %d of %s failed: %s\n", len(failed), english.Count(len(results), "node"), slurm.FoldHosts(failed))
	return text.String()
}
