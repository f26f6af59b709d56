package summary

import (
	"bytes"
	"strings"
	"testing"

	"sagent/taskinfo/internal/binding"
)

const sample = `{"schema":1,"gpu_source":"nvml","gpus":[{"name":"H100"},{"mig":{}}],"machine":{"gpus":[{"name":"a"}]},"rank":1}`

func TestRepeatsAreDecodedOnce(t *testing.T) {
	var d decoder
	first, second := d.decode([]byte(sample)), d.decode([]byte(sample+" and more"))
	if first.Machine != second.Machine || first.GPUs[0].Name != second.GPUs[0].Name {
		t.Error("the second record was decoded whole")
	}
}

// FuzzRepeats holds the shortcut against plain decoding.
func FuzzRepeats(f *testing.F) {
	for _, change := range [][2]string{
		{"", ""}, {"H100", "H}"}, {"H100", "H{"}, {`"H100"`, "1"}, {`}}]`, `}},]`}, {`"gpus":[`, `"gpus":[],"x":[`}, {`"gpus":[`, `"gpus":null,"x":[`},
		{`"machine":`, `"workers":[{"machine":{}}],"machine":`}, {`"gpus":`, `"workers":[{"gpus":[]}],"gpus":`}, {`"rank":1`, `"MACHINE":{"numa":[]}`},
	} {
		f.Add(strings.Replace(sample, change[0], change[1], 1))
	}
	f.Fuzz(func(t *testing.T, text string) {
		var d decoder
		var want binding.Task
		d.withRepeats([]byte(sample))
		got, err := d.withRepeats([]byte(text)), decodeFirst([]byte(text), &want)
		if got != nil && (err != nil || !bytes.Equal(binding.JSON(got), binding.JSON(&want))) {
			t.Fatalf("got %s\nwant %s, %v", binding.JSON(got), binding.JSON(&want), err)
		}
	})
}
