package gpu

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Ref is a position in a list of devices, and in that device's instances or Whole.
type Ref struct{ Device, Instance int }

// Whole is the Instance of a GPU that is not split.
const Whole = -1

// View is what CUDA makes of the allowed devices, taking its order to be PCI order.
type View struct {
	// Visible is by CUDA index.
	Visible []Ref
	// Dropped is the part of the variable that CUDA ignores.
	Dropped string
	// Unresolved says that the variable goes on with a UUID that the list may lack.
	Unresolved bool
}

// Resolve applies CUDA_VISIBLE_DEVICES, which is nil when unset, under a driver version.
func Resolve(devices []Device, variable *string, driver string) (v View) {
	if variable == nil {
		for i, d := range devices {
			if !d.MIG {
				v.Visible = append(v.Visible, Ref{i, Whole})
			}
			for j := range d.Instances {
				v.Visible = append(v.Visible, Ref{i, j})
			}
		}
	} else {
		v = named(devices, *variable)
	}
	v.Visible = usable(devices, v.Visible, driver)
	return v
}

func named(devices []Device, variable string) (v View) {
	byUUID := ByUUID(variable)
	for rest := variable; strings.TrimSpace(rest) != ""; {
		entry, after, _ := strings.Cut(rest, ",")
		var ref Ref
		var found, unsure bool
		if entry = strings.TrimSpace(entry); byUUID {
			ref, found, unsure = findUUID(devices, entry)
		} else {
			ref, found = findIndex(devices, entry)
		}
		switch {
		case unsure:
			return View{v.Visible, "", true}
		case !found:
			return View{v.Visible, rest, false}
		case slices.Contains(v.Visible, ref):
			return View{nil, variable, false} // a device named twice voids the whole list
		}
		v.Visible, rest = append(v.Visible, ref), after
	}
	return v
}

// ByUUID reports whether a CUDA_VISIBLE_DEVICES lists UUIDs and not indices. Its first entry decides.
func ByUUID(variable string) bool {
	variable = strings.TrimSpace(variable)
	return strings.HasPrefix(variable, "GPU-") || strings.HasPrefix(variable, "MIG-")
}

// findIndex reads a number as strtoul does, so "1gpu" is 1.
func findIndex(devices []Device, entry string) (Ref, bool) {
	digits := strings.TrimLeft(entry, "+-")
	n, err := strconv.Atoi(entry[:len(entry)-len(strings.TrimLeft(digits, "0123456789"))])
	if err != nil || n < 0 || n >= len(devices) {
		return Ref{}, false
	}
	return first(devices, n)
}

// first is what naming a whole GPU gives: itself, or its first instance.
func first(devices []Device, i int) (Ref, bool) {
	if devices[i].MIG {
		return Ref{i, 0}, len(devices[i].Instances) > 0
	}
	return Ref{i, Whole}, true
}

func findUUID(devices []Device, entry string) (ref Ref, found, unsure bool) {
	var matches, nameless []Ref
	consider := func(ref Ref, uuid string) {
		if uuid == "" {
			nameless = append(nameless, ref)
		} else if len(entry) > len("GPU-") && strings.HasPrefix(strings.ToLower(uuid), strings.ToLower(entry)) {
			matches = append(matches, ref)
		}
	}
	for i, d := range devices {
		if ref, ok := first(devices, i); ok && strings.HasPrefix(entry, "GPU-") {
			consider(ref, d.UUID)
		}
		for j, instance := range d.Instances {
			switch {
			case strings.HasPrefix(entry, "MIG-GPU-") && d.UUID != "": // the form before driver 470
				if entry == fmt.Sprintf("MIG-%s/%d/%d", d.UUID, instance.GPU, instance.Compute) {
					matches = append(matches, Ref{i, j})
				}
			case strings.HasPrefix(entry, "MIG-"):
				consider(Ref{i, j}, instance.UUID)
			}
		}
	}
	if len(matches) == 0 {
		// Where only one device can be meant, it is that one.
		matches, unsure = nameless, len(nameless) > 1
	}
	if len(matches) != 1 {
		return Ref{}, false, unsure
	}
	return matches[0], true, false
}

// usable applies CUDA's limits on MIG: one compute instance of each GPU
// instance, and before driver 570 a single instance and nothing beside it.
func usable(devices []Device, refs []Ref, driver string) (kept []Ref) {
	if !slices.ContainsFunc(refs, func(r Ref) bool { return r.Instance != Whole }) {
		return refs
	}
	major, _, _ := strings.Cut(driver, ".")
	version, err := strconv.Atoi(major)
	type gpuInstance struct{ device, id int }
	taken := map[gpuInstance]bool{}
	for _, ref := range refs {
		if ref.Instance != Whole {
			if err == nil && version < 570 {
				return []Ref{ref}
			}
			key := gpuInstance{ref.Device, devices[ref.Device].Instances[ref.Instance].GPU}
			if taken[key] {
				continue
			}
			taken[key] = true
		}
		kept = append(kept, ref)
	}
	return kept
}
