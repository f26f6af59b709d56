package binding

import (
	"fmt"
	"slices"
	"strings"

	"sagent/internal/gpu"
)

// SetGPUs lists the devices that the task may open, and applies its CUDA_VISIBLE_DEVICES to them.
func (t *Task) SetGPUs(source string, devices []gpu.Device, driver string) {
	view := gpu.Resolve(devices, t.CUDAVisibleDevices, driver)
	t.GPUSource, t.GPUs, t.CUDADropped, t.CUDAUnresolved = source, make([]GPU, 0, len(devices)), view.Dropped, view.Unresolved
	add := func(g GPU, ref gpu.Ref) {
		if index := slices.Index(view.Visible, ref); index >= 0 {
			g.CUDAIndex = new(index)
		}
		t.GPUs = append(t.GPUs, g)
	}
	for i, d := range devices {
		whole := GPU{PCIAddress: d.Address, UUID: Known(d.UUID), Name: Known(d.Name)}
		if source == FromNVML {
			whole.NVMLIndex = new(d.Index)
		}
		if len(d.Instances) == 0 {
			add(whole, gpu.Ref{Device: i, Instance: gpu.Whole})
		}
		for j, instance := range d.Instances {
			part := whole
			part.UUID, part.MIG = Known(instance.UUID), &MIG{instance.GPU, instance.Compute, whole.UUID}
			if instance.Name != "" {
				part.Name = &instance.Name
			}
			add(part, gpu.Ref{Device: i, Instance: j})
		}
	}
}

// Visible returns the GPUs that CUDA shows, in its order.
func (t *Task) Visible() (visible []*GPU) {
	for i, g := range t.GPUs {
		if g.CUDAIndex != nil {
			visible = append(visible, &t.GPUs[i])
		}
	}
	slices.SortStableFunc(visible, func(a, b *GPU) int { return *a.CUDAIndex - *b.CUDAIndex })
	return visible
}

// Bus is the PCI address, or only its bus when the other parts are all zero.
func Bus(address string) string {
	address = strings.ToUpper(address)
	if rest, ok := strings.CutPrefix(address, "0000:"); ok {
		if short, ok := strings.CutSuffix(rest, ":00.0"); ok {
			return short
		}
	}
	return address
}

// Label names the GPU within its node: 8D, or 8D/1/0 for a MIG instance.
func (g GPU) Label() string {
	switch {
	case g.MIG != nil:
		return fmt.Sprintf("%s/%d/%d", Bus(g.PCIAddress), g.MIG.GPUInstance, g.MIG.ComputeInstance)
	case g.PCIAddress == "":
		return "00" // Soperator's script leaves nothing of this bus
	}
	return Bus(g.PCIAddress)
}
