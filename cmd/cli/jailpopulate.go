package cli

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"sagent/agent/jail"
	"sagent/internal/hint"
)

// soperatorVolume may exist in an image, where only a mount shows that the volume has come.
const soperatorVolume = "/mnt/jail"

func jailPopulateCommand() *cobra.Command {
	var opt jail.PopulateOptions
	var overwrite, keepGPUMounts bool
	cmd := &cobra.Command{
		Use:   "populate --from DIR --to DIR",
		Short: "Copy a root file system into a jail",
		Long: `Wait for the jail's volume, copy a root file system into it, install the
utilities, give root a key for hops between nodes, and mark the jail as filled.
A run that was cut off resumes. A filled jail is left as it is.

--overwrite refreshes the system files of a filled jail. It deletes nothing, and
keeps homes, /root, accounts, what the site changed in /etc, and its packages.
OVERWRITE=1 in the environment does that once for each source image.`,
		Example: `  sagent jail populate --from /jail --to /mnt/jail
  sagent jail populate --from /jail --to /mnt/jail --overwrite --dry-run`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := settlePopulate(&opt, overwrite); err != nil {
				return err
			}
			opt.ClearGPUMounts = opt.ClearGPUMounts && !keepGPUMounts
			if !cmd.Flags().Changed("require-mount") {
				opt.Mounted = opt.To == soperatorVolume
			}
			if opt.Program, err = ownProgram(); err != nil {
				return hint.With(fmt.Errorf("cannot read this binary, to install it: %w", err), "run it where /proc is mounted")
			}
			opt.Names = aliasNames()
			opt.Progress = func(line string) { fmt.Fprintln(cmd.ErrOrStderr(), safe(line)) }
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			done, err := jail.Populate(ctx, opt)
			if err != nil {
				return err
			}
			return printPopulated(cmd, done, opt.DryRun)
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&opt.From, "from", "", "the root file system in `DIR`")
	f.StringVar(&opt.To, "to", "", "the jail's volume at `DIR`")
	f.BoolVar(&overwrite, "overwrite", false, "refresh the system files of a filled jail")
	f.StringArrayVar(&opt.Keep, "keep", nil, "also keep the jail's `PATH`, such as /etc/slurm; repeatable")
	f.BoolVar(&opt.ClearGPUMounts, "clear-gpu-mounts", false, "remove the last cluster's mount targets of GPU libraries; only before workers start")
	f.BoolVar(&keepGPUMounts, "keep-gpu-mounts", false, "cancel --clear-gpu-mounts, which the jail image's entrypoint passes")
	f.BoolVar(&opt.DryRun, "dry-run", false, "list the changes, and make none")
	f.IntVar(&opt.Jobs, "jobs", 0, "copy `N` files at once (default: 2 for each CPU, or 64 on a network volume)")
	f.BoolVar(&opt.NoFlush, "no-flush", false, "do not wait for the disk; for a volume that ends with the machine")
	f.Var(durationOr(&opt.Wait, 10*time.Minute), "wait", "wait this long for the volume")
	f.BoolVar(&opt.Mounted, "require-mount", false, "wait until --to is a mount point (default for "+soperatorVolume+")")
	return cmd
}

func settlePopulate(opt *jail.PopulateOptions, overwrite bool) (err error) {
	switch {
	case opt.From == "" || opt.To == "":
		return misuse("both --from and --to are needed", "for example: sagent jail populate --from /jail --to "+soperatorVolume)
	case opt.Jobs < 0 || opt.Jobs > 1024:
		return misuse(fmt.Sprintf("bad --jobs %d", opt.Jobs), "use 1 to 1024")
	case opt.Wait < 0:
		return misuse("--wait is negative", "use 0 not to wait")
	}
	for _, name := range opt.Keep {
		if path.Clean("/"+name) == "/" {
			return misuse(fmt.Sprintf("bad --keep %q", name), "name a path inside the jail, such as /etc/slurm")
		}
	}
	switch value := strings.TrimSpace(os.Getenv("OVERWRITE")); {
	case overwrite:
		opt.Overwrite = jail.OverwriteAlways
	case value == "1":
		opt.Overwrite = jail.OverwriteOnce
	case value != "" && value != "0":
		return misuse(fmt.Sprintf("bad OVERWRITE %q", value), "set it to 1 to refresh the jail once for each image, or to 0")
	}
	if opt.From, err = filepath.Abs(opt.From); err == nil {
		opt.To, err = filepath.Abs(opt.To)
	}
	return err
}

func printPopulated(cmd *cobra.Command, done jail.Populated, dryRun bool) error {
	for _, warning := range done.Warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", safe(warning))
	}
	out := bufio.NewWriter(cmd.OutOrStdout())
	for _, change := range done.Changes {
		fmt.Fprintln(out, safe(change))
	}
	if dryRun {
		done.Summary += " This dry run changed nothing."
	}
	fmt.Fprintln(out, safe(done.Summary))
	return out.Flush()
}
