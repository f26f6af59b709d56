package summary

import (
	"bytes"
	"encoding/json"
	"errors"

	"sagent/taskinfo/internal/binding"
)

// decoder reads JSON records. Most of a record is its machine and its GPUs,
// which other ranks repeat, so each of those is decoded only once.
type decoder struct {
	machines repeats[*binding.Machine]
	gpus     repeats[binding.GPU]
	rest     []byte
}

// decode returns nil unless text starts with a task's record.
func (d *decoder) decode(text []byte) *binding.Task {
	t := d.withRepeats(text)
	if t == nil {
		if t = new(binding.Task); decodeFirst(text, t) != nil {
			return nil
		}
	}
	rank, tasks := binding.Value(t.Rank), binding.Value(t.StepTasks)
	if t.Schema < 1 || t.GPUSource == "" || rank < 0 || rank >= binding.RankLimit || tasks > binding.RankLimit {
		return nil
	}
	return t
}

func decodeFirst[T any](text []byte, into *T) error {
	err := json.Unmarshal(text, into)
	// Mostly nothing follows the record, and then a decoder's copy of it can be spared.
	if _, more := errors.AsType[*json.SyntaxError](err); more {
		return json.NewDecoder(bytes.NewReader(text)).Decode(into)
	}
	return err
}

// rawMember collects what stands in a member's place.
type rawMember []byte

func (g *rawMember) UnmarshalJSON(text []byte) error {
	*g = append(*g, text...)
	return nil
}

// withRepeats is nil unless the GPUs and the machine stand as sagent writes them.
func (d *decoder) withRepeats(text []byte) *binding.Task {
	const gpusKey, machineKey, standIn = `"gpus":`, `"machine":`, `"cut"`
	before, rest, ok := bytes.Cut(text, []byte(gpusKey+"["))
	gpus := make([]binding.GPU, 0, 8)
	for more := ok && !bytes.HasPrefix(rest, []byte("]")); more; {
		var g binding.GPU
		if g, rest, ok = d.gpus.read(rest); !ok {
			return nil
		}
		gpus = append(gpus, g)
		rest, more = bytes.CutPrefix(rest, []byte(","))
	}
	rest, closed := bytes.CutPrefix(rest, []byte("]"))
	between, rest, _ := bytes.Cut(rest, []byte(machineKey))
	machine, rest, found := d.machines.read(rest)
	if !ok || !closed || !found {
		return nil
	}
	d.rest = d.rest[:0]
	for _, part := range [][]byte{before, []byte(gpusKey + standIn), between, []byte(machineKey + standIn), rest} {
		d.rest = append(d.rest, part...)
	}
	// The gaps show that what was cut was the task's own, and not a worker's.
	var record struct {
		binding.Task
		GPUs    rawMember `json:"gpus"`
		Machine rawMember `json:"machine"`
	}
	if decodeFirst(d.rest, &record) != nil || string(record.GPUs) != standIn || string(record.Machine) != standIn {
		return nil
	}
	record.Task.GPUs, record.Task.Machine = gpus, machine
	return &record.Task
}

// repeats remembers JSON objects by their text. Those who get one must not change what it points to.
type repeats[T any] struct {
	byText map[string]T
	size   int
}

// read returns the object at the start of text, and what follows it.
func (r *repeats[T]) read(text []byte) (value T, rest []byte, ok bool) {
	end := objectEnd(text)
	if value, ok = r.byText[string(text[:end])]; ok {
		return value, text[end:], true
	}
	const mostHeld = 2 << 20
	if r.size += end; r.byText == nil || r.size > mostHeld {
		r.byText, r.size = map[string]T{}, end
	}
	fresh := new(T)
	if json.Unmarshal(text[:end], fresh) != nil {
		return value, nil, false
	}
	r.byText[string(text[:end])] = *fresh
	return *fresh, text[end:], true
}

// objectEnd is 0 unless text starts with an object. A brace in a string misleads it, but then what it marks is no JSON.
func objectEnd(text []byte) int {
	if !bytes.HasPrefix(text, []byte("{")) {
		return 0
	}
	for end, open := 0, 0; ; {
		length := bytes.IndexByte(text[end:], '}') + 1
		if length == 0 {
			return 0
		}
		open, end = open+bytes.Count(text[end:end+length], []byte("{"))-1, end+length
		if open == 0 {
			return end
		}
	}
}
