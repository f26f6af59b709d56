package gather

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sagent/internal/gpu"
	"sagent/internal/slurm"
	"sagent/internal/textfile"
)

// slurmFile reads one of the files that lie beside the process's slurm.conf.
func (p *process) slurmFile(name string) (string, error) {
	conf, _ := p.env.lookup("SLURM_CONF")
	text, err := textfile.ReadFile(filepath.Join(filepath.Dir(cmp.Or(conf, "/etc/slurm/slurm.conf")), name), 1<<20)
	return string(text), err
}

// gresOrder is how Slurm numbers a node's GPUs.
type gresOrder int

const (
	unknownOrder gresOrder = iota
	byDeviceFile
	byPCIAddress
)

// orderIn reads gres.conf. Slurm sorts GPUs by device file, and then by Links,
// which stand for PCI order and which NVML fills in.
func orderIn(conf, node string) gresOrder {
	var forAll, forNode string // AutoDetect
	var links bool
	for line := range slurm.ConfLines(conf) {
		value := func(key string) string { return cmp.Or(line.Values(key)...) }
		nodes, _ := slurm.ExpandHosts(value("NodeName")) // a bad list has none
		switch {
		case line.Include() != "":
			return unknownOrder
		case value("NodeName") == "":
			forAll = cmp.Or(value("AutoDetect"), forAll)
		case slices.Contains(nodes, node):
			forNode = cmp.Or(value("AutoDetect"), forNode)
		default:
			continue
		}
		links = links || value("Links") != ""
	}
	if links || strings.EqualFold(cmp.Or(forNode, forAll), "nvml") {
		return byPCIAddress
	}
	return byDeviceFile
}

// numbered returns the device files of the GPUs that Slurm's numbers stand for,
// and how many GPUs those are. devices are in PCI order.
func (p *process) numbered(devices []gpu.Device, list string) (files []string, count int, known bool) {
	// A pod may have only some of the host's GPUs, and Slurm counts those.
	devices = slices.DeleteFunc(slices.Clone(devices), func(d gpu.Device) bool {
		_, err := os.Stat(p.tree.Path(d.File()))
		return os.IsNotExist(err)
	})
	byAddress, count := filesAt(devices, list)
	slices.SortStableFunc(devices, func(a, b gpu.Device) int { return a.Minor - b.Minor })
	byFile, _ := filesAt(devices, list)
	order := unknownOrder
	if conf, err := p.slurmFile("gres.conf"); err == nil {
		order = orderIn(conf, p.env.value("SLURMD_NODENAME"))
	}
	if order == byDeviceFile {
		return byFile, count, true
	}
	return byAddress, count, order == byPCIAddress || slices.Equal(byAddress, byFile)
}

func filesAt(devices []gpu.Device, list string) (files []string, count int) {
	var gres [][]string // each MIG instance counts for itself
	for _, d := range devices {
		if !d.MIG {
			gres = append(gres, []string{d.File()})
		}
		for _, instance := range d.Instances {
			gres = append(gres, []string{d.File(), instance.File()})
		}
	}
	for entry := range strings.SplitSeq(list, ",") {
		if index, err := strconv.Atoi(entry); err == nil && index >= 0 && index < len(gres) {
			files, count = append(files, gres[index]...), count+1
		}
	}
	slices.Sort(files)
	return files, count
}
