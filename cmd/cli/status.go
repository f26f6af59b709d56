package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"sagent/agent"
	"sagent/agent/status"
	"sagent/internal/printable"
)

func statusCommand() *cobra.Command {
	var asJSON, ready bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the daemon's children, its controller, the sessions and the last error",
		Example: `  sagent status
  sagent status --json
  sagent status --ready`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := status.Query(cmd.Context())
			switch {
			case err != nil:
			case asJSON:
				err = printJSON(cmd.OutOrStdout(), s)
			case !ready:
				err = printStatus(cmd.OutOrStdout(), s, time.Now())
			case s.Ready:
				_, err = fmt.Fprintln(cmd.OutOrStdout(), s.State)
			}
			if err == nil && ready && !s.Ready {
				return errors.New("not ready: " + strings.Join(s.Reasons, "; "))
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&ready, "ready", false, "exit 0 if the pod is ready, and 1 if not")
	return cmd
}

func printJSON[T any](w io.Writer, value T) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	if err == nil {
		_, err = w.Write(printable.JSON(text.Bytes()))
	}
	return err
}

func printStatus(w io.Writer, s status.Status, now time.Time) error {
	age := func(t time.Time) string { return now.Sub(t).Round(time.Second).String() }
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row := func(name string, text *string) {
		if text != nil {
			fmt.Fprintf(table, "%s\t%s\n", name, safe(*text))
		}
	}
	c := s.Controller
	row("State:", &s.State)
	for _, reason := range s.Reasons {
		row("Reason:", &reason)
	}
	row("Controller:", new(fmt.Sprintf("%s, %s for %s", cmp.Or(strings.Join(c.Addresses, " "), "as in slurm.conf"), c.State, age(c.Since))))
	if c.State == status.Unwatched {
		row("", c.Message)
	}
	row("Hint:", c.Hint)
	key := s.Key.File
	if s.Key.Waiting {
		key += " (changed; the old key is in use until the controller accepts the new one)"
	}
	if s.Auth == string(agent.AuthMunge) {
		key = "MUNGE's"
	}
	row("Key:", &key)
	if s.Jail != nil {
		row("Jail:", new(s.Jail.Dir+", "+s.Jail.State))
	}
	for _, v := range status.Stalled(s.Volumes) {
		row("Volume:", new(v.Path+", stalled"))
		row("Hint:", new(v.Fault().Hint))
	}
	if l := s.Limits; l != nil {
		row("Limits:", cmp.Or(l.Error, new("in force")))
	}
	printUsersStatus(row, s.Users)
	if e := s.LastError; e != nil && !slices.Contains(s.Reasons, e.Message) {
		row("Last error:", new(fmt.Sprintf("%s (%s ago)", e.Message, age(e.Time))))
	}
	fmt.Fprintln(table, "\nCHILD\tSTATE\tFOR\tPID\tRESTARTS")
	for _, child := range s.Children {
		pid := "-"
		if child.PID != nil {
			pid = strconv.Itoa(*child.PID)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\n", child.Name, child.State, age(child.Since), pid, child.Restarts)
	}
	if len(s.Sessions) > 0 {
		fmt.Fprintln(table, "\nSESSION\tTERMINAL\tFOR\tPID")
	}
	for _, session := range s.Sessions {
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\n", safe(session.User), cmp.Or(strings.Join(session.Terminals, ","), "-"), age(session.Since), session.PID)
	}
	printDrainJobs(table, s.Drain)
	return table.Flush()
}

func printDrainJobs(table io.Writer, drain *status.Drain) {
	if drain == nil || len(drain.Jobs) == 0 {
		return
	}
	fmt.Fprintln(table, "\nWAITING FOR\tUID\tPID")
	for _, job := range drain.Jobs {
		fmt.Fprintf(table, "%s\t%d\t%d\n", job.Command, job.UID, job.PID)
	}
}

func printUsersStatus(row func(name string, text *string), s *status.Users) {
	if s == nil {
		return
	}
	row("Users:", new(fmt.Sprintf("%s, %s", s.File, s.State)))
	for _, lines := range [][]string{s.Problems, s.Warnings} {
		for _, line := range lines {
			row("", &line)
		}
	}
	row("Hint:", s.Hint)
}
