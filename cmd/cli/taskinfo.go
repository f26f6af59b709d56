package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"sagent/cmd/cli/prolog"
	"sagent/taskinfo"
)

// choice is a value as people type it.
func choice(value string) string { return strings.ToLower(strings.TrimSpace(value)) }

// reportFlags say how a report is printed.
type reportFlags struct {
	format        string
	asJSON, check bool
}

func (r *reportFlags) add(cmd *cobra.Command, format, choices string) {
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&r.format, "format", format, "print a `"+choices+"`")
	cmd.Flags().BoolVar(&r.asJSON, "json", false, "short for --format json")
	cmd.Flags().BoolVar(&r.check, "check", false, "exit 3 if there is a warning")
}

func (r *reportFlags) chosen(choices ...string) (taskinfo.Format, error) {
	if r.asJSON {
		return taskinfo.JSON, nil
	}
	return taskinfo.Format(choice(r.format)), oneOf("format", choice(r.format), choices...)
}

func (r *reportFlags) print(cmd *cobra.Command, report taskinfo.Report, err error) error {
	if err == nil {
		_, err = io.WriteString(cmd.OutOrStdout(), report.Text)
	}
	if err == nil && r.check && report.Warns {
		return exitStatus(exitWarning)
	}
	return err
}

type taskInfoFlags struct {
	reportFlags
	name                          string
	root, gpuSource, capture, job string
	pid, nodeOfJob                *int
}

func taskInfoCommand(name string) *cobra.Command {
	f, format := taskInfoFlags{name: name}, "table"
	if name != "" {
		format = "line"
	}
	cmd := &cobra.Command{
		Use:   cmp.Or(name, "task-info"),
		Short: "Show how tasks are bound to CPUs and GPUs, and what is wrong",
		Long: `Show the CPUs, NUMA nodes and GPUs that a task or a whole job has, what is wrong
with that, and how to fix it.

As a task prolog it prints one line for each task into the job's output, and
never fails the task. With SAGENT_TASK_INFO=json that line has the full record.`,
		Example: `  sagent task-info --job 1234 --format map
  srun --task-prolog=/opt/soperator_utils/slurm_task_info.sh ./train
  sagent task-info summarize slurm-1234.out
  srun sagent task-info`,
		Args: noTaskInfoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.add(cmd, format, "table|line|json|map")
	flags := cmd.Flags()
	flags.StringVarP(&f.job, "job", "j", "", "report on the running job `ID`: yours, or as root anybody's")
	flags.Var(decimal{&f.pid}, "pid", "report on the running process `N`")
	flags.StringVar(&f.gpuSource, "gpu-source", "auto", "list GPUs from `auto|nvml|kernel`; also "+prolog.GPUSourceVariable)
	flags.StringVar(&f.capture, "capture", "", "save the files that the report reads in `DIR`, for a bug report")
	flags.StringVar(&f.root, "root", "", "read such a `DIR` in place of this system")
	flags.Var(decimal{&f.nodeOfJob}, taskinfo.NodeFlag, "")
	flags.Lookup(taskinfo.NodeFlag).Hidden = true
	cmd.AddCommand(summarizeCommand())
	return cmd
}

func isJobID(text string) bool {
	return regexp.MustCompile(`^[0-9]{1,10}([_+][0-9]{1,10})?$`).MatchString(text)
}

func noTaskInfoArgs(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case isJobID(args[0]):
		return unexpected(args[0], "did you mean `"+cmd.CommandPath()+" --job "+args[0]+"`?")
	case likelyCommand(cmd, args[0]) != nil:
		return noCommand(cmd, args)
	}
	return unexpected(args[0], "summarize logs with `sagent task-info summarize FILE`, or look at a job with --job ID")
}

func (f *taskInfoFlags) run(cmd *cobra.Command) error {
	switch {
	case f.nodeOfJob != nil:
		lines, err := taskinfo.Node(cmd.Context(), *f.nodeOfJob)
		return f.print(cmd, taskinfo.Report{Text: lines}, err)
	case cmd.Flags().Changed("job"):
		return f.runJob(cmd)
	}
	format, err := f.chosen("table", "line", "json", "map")
	if err != nil {
		return err
	}
	subject, err := f.subject(cmd)
	switch {
	case err != nil:
		return err
	case f.capture != "":
		if err := taskinfo.Capture(cmd.Context(), subject, f.capture); err != nil {
			return err
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "Saved. Read it with: sagent task-info --root %s\n", safe(f.capture))
	case format == taskinfo.Line && f.pid == nil && f.root == "" && (taskinfo.InProlog() || f.name == prolog.Script && !f.check):
		prolog.Print(subject.GPUSource)
		return nil
	}
	if format == taskinfo.Line {
		format = f.lineFormat()
	}
	report, err := taskinfo.Task(cmd.Context(), subject, format, forwarded())
	return f.print(cmd, report, err)
}

func (f *taskInfoFlags) lineFormat() taskinfo.Format {
	switch script, full := f.name == prolog.Script, prolog.WantsFullLine(); {
	case script && full:
		return taskinfo.PrintFullLine
	case script:
		return taskinfo.PrintLine
	case full:
		return taskinfo.FullLine
	}
	return taskinfo.Line
}

func (f *taskInfoFlags) subject(cmd *cobra.Command) (s taskinfo.Subject, err error) {
	s = taskinfo.Subject{Root: f.root, GPUSource: choice(f.gpuSource)}
	sources := []string{"auto", "nvml", "kernel"}
	if variable := prolog.Choice(prolog.GPUSourceVariable); variable != "" && !cmd.Flags().Changed("gpu-source") {
		if s.GPUSource = variable; !slices.Contains(sources, variable) {
			return s, misuse(fmt.Sprintf("bad %s %q", prolog.GPUSourceVariable, variable), "use one of: auto, nvml, kernel")
		}
	} else if s.GPUSource == "nvml" && f.root != "" {
		return s, misuse("NVML cannot read a saved tree", "leave out --gpu-source or --root")
	}
	for _, name := range []string{"root", "capture"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return s, misuse("--"+name+" is empty", "name a directory")
		}
	}
	if f.pid != nil {
		if s.PID = *f.pid; s.PID <= 0 {
			return s, misuse(fmt.Sprintf("bad --pid %d", s.PID), "a process id is above 0")
		}
	}
	return s, oneOf("gpu-source", s.GPUSource, sources...)
}

// forwarded reports whether standard output may be a task's way to Slurm: a pipe, or under --unbuffered a terminal.
func forwarded() bool {
	info, err := os.Stdout.Stat()
	// A batch script and salloc's shell have a negative id, or none.
	_, noStep := strconv.ParseUint(os.Getenv("SLURM_STEP_ID"), 10, 31)
	return noStep == nil && os.Getenv("SLURM_PTY_PORT") == "" && err == nil && !info.Mode().IsRegular()
}

func (f *taskInfoFlags) runJob(cmd *cobra.Command) error {
	for _, name := range []string{"pid", "root", "capture", "gpu-source"} {
		if cmd.Flags().Changed(name) {
			return misuse("--job does not go with --"+name, "leave one of them out")
		}
	}
	if !isJobID(f.job) {
		return misuse(fmt.Sprintf("bad --job %q", f.job), "name it as squeue does: 1234, 1234_5 in an array, or 1234+1 for a part")
	}
	if !cmd.Flags().Changed("format") {
		f.format = "table"
	}
	format, err := f.chosen("table", "json", "map")
	if err != nil {
		return err
	}
	report, err := taskinfo.Job(cmd.Context(), f.job, format)
	return f.print(cmd, report, err)
}

func summarizeCommand() *cobra.Command {
	var f reportFlags
	cmd := &cobra.Command{
		Use:   "summarize [FILE...]",
		Short: "Report on a whole job from the records in its logs",
		Long: `Find the task prolog's records in job logs, or on standard input. Fold the nodes
that look alike, and say what is wrong across the job and how to fix it.`,
		Example: `  sagent task-info summarize slurm-1234.out
  srun sagent task-info --json | sagent task-info summarize --format map`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, paths []string) error {
			format, err := f.chosen("table", "json", "map")
			if err != nil {
				return err
			}
			if len(paths) == 0 {
				if paths = []string{"-"}; isTerminal(os.Stdin) {
					return misuse("no log is named", "name the job's output files, or pipe them in")
				}
			}
			report, err := taskinfo.Summarize(paths, cmd.InOrStdin(), format)
			return f.print(cmd, report, err)
		},
	}
	f.add(cmd, "table", "table|json|map")
	return cmd
}
