package summary

import "testing"

func TestMachineIsDecodedOnce(t *testing.T) {
	const sample = `{"schema":1,"gpu_source":"nvml","machine":{"gpus":[{"name":"a"}]},"rank":1}`
	var d decoder
	first, second := d.decode([]byte(sample)), d.decode([]byte(sample+" and more"))
	if first.Machine != second.Machine || first.Machine.GPUs[0].Name != "a" {
		t.Errorf("got %+v and %+v", first.Machine, second.Machine)
	}
}
