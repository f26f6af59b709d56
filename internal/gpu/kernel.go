package gpu

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"sagent/internal/sysroot"
)

const driverDir = "proc/driver/nvidia"

// HasDriver reports whether there is an NVIDIA driver, without waking it.
func HasDriver(tree *sysroot.Tree) bool {
	// Sandboxes such as gVisor and WSL have only the devices.
	return tree.HasDir(driverDir) || tree.Live() && (tree.MayOpen("dev/nvidiactl", unix.F_OK) || tree.MayOpen("dev/dxg", unix.F_OK))
}

// DriverVersion returns "" if it is not known.
func DriverVersion(tree *sysroot.Tree) string { return tree.Read("sys/module/nvidia/version") }

// Addresses lists every GPU of the node in PCI order, allowed or not.
func Addresses(tree *sysroot.Tree) []string {
	addresses := tree.List(driverDir + "/gpus")
	slices.SortFunc(addresses, pciOrder)
	return addresses
}

// pciOrder allows for domains of more than four digits.
func pciOrder(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }

// FromKernel returns every GPU of the node in PCI order, allowed or not, without MIG instances.
func FromKernel(ctx context.Context, tree *sysroot.Tree) (devices []Device, err error) {
	addresses := Addresses(tree)
	files := make([]string, len(addresses))
	for i, address := range addresses {
		files[i] = driverDir + "/gpus/" + address + "/information"
	}
	texts, err := tree.ReadInChild(ctx, files)
	for i, text := range texts {
		if d, ok := parseInformation(text, i); ok {
			d.Address = strings.ToLower(addresses[i])
			devices = append(devices, d)
		}
	}
	return devices, err
}

// parseInformation takes the GPU's position for a minor number that is not given.
func parseInformation(text string, position int) (d Device, ok bool) {
	d = Device{Name: sysroot.Field(text, "Model"), Minor: position}
	if minor, err := strconv.ParseUint(sysroot.Field(text, "Device Minor"), 10, 16); err == nil {
		d.Minor = int(minor)
	}
	if uuid := sysroot.Field(text, "GPU UUID"); !strings.Contains(uuid, "?") {
		d.UUID = uuid
	}
	return d, text != "" && sysroot.Field(text, "GPU Excluded") != "Yes"
}

// WithInstances adds the MIG instances that the driver's files list.
func (d Device) WithInstances(tree *sysroot.Tree) Device {
	dir := fmt.Sprintf("%s/capabilities/gpu%d/mig", driverDir, d.Minor)
	for _, gi := range tree.Numbered(dir, "gi") {
		d.MIG = true
		for _, ci := range tree.Numbered(fmt.Sprintf("%s/gi%d", dir, gi), "ci") {
			access := tree.Read(fmt.Sprintf("%s/gi%d/ci%d/access", dir, gi, ci))
			if minor, err := strconv.Atoi(sysroot.Field(access, "DeviceFileMinor")); err == nil {
				d.Instances = append(d.Instances, Instance{GPU: gi, Compute: ci, Minor: minor})
			}
		}
	}
	return d
}

// File is the GPU's device file.
func (d Device) File() string { return "dev/nvidia" + strconv.Itoa(d.Minor) }

// File is the instance's device file.
func (i Instance) File() string { return "dev/nvidia-caps/nvidia-cap" + strconv.Itoa(i.Minor) }

// Allowed keeps the GPUs and instances whose files pass mayOpen, as NVML would.
func Allowed(devices []Device, mayOpen func(file string, mode uint32) bool) (allowed []Device) {
	for _, d := range devices {
		if mayOpen(d.File(), unix.R_OK|unix.W_OK) {
			d.Instances = slices.DeleteFunc(slices.Clone(d.Instances), func(i Instance) bool { return !mayOpen(i.File(), unix.R_OK) })
			allowed = append(allowed, d)
		}
	}
	return allowed
}
