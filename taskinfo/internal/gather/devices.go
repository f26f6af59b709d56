package gather

import (
	"os"
	"slices"
	"strings"

	"sagent/internal/gpu"
	"sagent/internal/slurm"
	"sagent/taskinfo/internal/binding"
)

// sharesDevices reports whether another process may open the same devices as this one.
func (p *process) sharesDevices() bool {
	// Not through the tree: a capture must not take this process's files for the other's.
	own, _ := os.ReadFile("/proc/self/cgroup")
	ownDev, ownErr := os.Stat("/dev")
	theirDev, theirErr := os.Stat(p.tree.Path(p.dir + "/root/dev"))
	return strings.TrimSpace(string(own)) == p.cgroups() && ownErr == nil && theirErr == nil && os.SameFile(ownDev, theirDev)
}

// deviceRule works out which device files another process may open, or is nil
// if that cannot be told. Only root can read a cgroup's device filter.
func (p *process) deviceRule(devices []gpu.Device) func(file string, mode uint32) bool {
	granted, constrained := []string(nil), p.constrained()
	if constrained {
		var known bool
		if granted, known = p.granted(devices); !known {
			return nil
		}
	}
	return func(file string, _ uint32) bool {
		_, err := os.Stat(p.tree.Path(p.dir + "/root/" + file)) // a container may lack it
		return !os.IsNotExist(err) && (!constrained || slices.Contains(granted, file))
	}
}

// constrained reports whether Slurm filters the process's devices.
func (p *process) constrained() bool {
	if !strings.Contains(p.cgroups(), "/step_") {
		return false
	}
	text, err := p.slurmFile("cgroup.conf")
	// What cannot be read is taken to be as on nearly every GPU cluster with Slurm's cgroups.
	return err != nil || constrainsDevices(text)
}

// constrainsDevices reads cgroup.conf. The last value counts, and an included file is taken to say yes.
func constrainsDevices(conf string) (constrained bool) {
	for line := range slurm.ConfLines(conf) {
		constrained = constrained || line.Include() != ""
		for _, value := range line.Values("ConstrainDevices") {
			constrained = slices.Contains([]string{"yes", "true", "1", "up"}, strings.ToLower(value))
		}
	}
	return constrained
}

// granted returns the device files of the GPUs that Slurm gave the process.
func (p *process) granted(devices []gpu.Device) (files []string, known bool) {
	list := p.env.value("SLURM_STEP_GPUS")
	if list == "" && p.env.text("SLURM_GPUS_ON_NODE") != nil { // a batch script
		list = p.env.value("SLURM_JOB_GPUS")
	}
	files, named, ordered := p.numbered(devices, list)
	// What the process has open is proof, also where gres.conf has another order.
	// If its indices do not fit those, it may open more than it has.
	open := p.openFiles()
	inUse, count := gpu.Allowed(devices, func(file string, _ uint32) bool { return slices.Contains(open, file) }), 0
	for _, d := range inUse {
		count += max(1, len(d.Instances))
	}
	if count > 0 && (count == named || p.lostVariables) && gpu.Resolve(inUse, p.env.text("CUDA_VISIBLE_DEVICES"), "").Dropped == "" {
		return open, true
	}
	// For a task with GPUs of its own, Slurm names the right number but always the step's first ones.
	return files, ordered && named == binding.Value(p.env.number("SLURM_GPUS_ON_NODE")) && !p.lostVariables
}

// openFiles returns the driver's device files that the process has open.
func (p *process) openFiles() (files []string) {
	for _, fd := range p.tree.List(p.dir + "/fd") {
		if target, _ := os.Readlink(p.tree.Path(p.dir + "/fd/" + fd)); strings.HasPrefix(target, "/dev/nvidia") {
			files = append(files, target[1:])
		}
	}
	return files
}
