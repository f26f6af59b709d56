package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
)

func inUTF16(text string, order binary.AppendByteOrder) (out []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return out
}

func TestEverySavedFormReadsAlike(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		clean := rapid.StringMatching(`[a-z#][a-z é漢😀\n]{0,40}`).Draw(t, "text")
		saved := strings.ReplaceAll(clean, "\n", rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "line end"))
		marked := "\ufeff" + saved
		for _, data := range [][]byte{[]byte(saved), []byte(marked), inUTF16(marked, binary.LittleEndian), inUTF16(marked, binary.BigEndian)} {
			if got := string(Normalize(data)); got != clean {
				t.Fatalf("%q became %q, want %q", data, got, clean)
			}
		}
	})
}

func TestReadFileLimits(t *testing.T) {
	dir := t.TempDir()
	file, pipe := filepath.Join(dir, "file"), filepath.Join(dir, "pipe")
	if err := errors.Join(os.WriteFile(file, make([]byte, 2048), 0o600), syscall.Mkfifo(pipe, 0o600)); err != nil {
		t.Fatal(err)
	}
	if data, err := ReadFile(file, 2048); len(data) != 2048 || err != nil {
		t.Errorf("at the limit: %d bytes, %v", len(data), err)
	}
	if _, err := ReadFile(file, 1024); err == nil || !strings.Contains(err.Error(), "larger than 1 KiB") {
		t.Errorf("past the limit: %v", err)
	}
	for _, path := range []string{pipe, dir, "/dev/zero"} {
		if _, err := ReadFile(path, 1024); !errors.Is(err, ErrNotRegular) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func FuzzNormalize(f *testing.F) {
	f.Add([]byte("\xff\xfea\x00\r\x00\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if out := Normalize(data); bytes.ContainsRune(out, '\r') {
			t.Errorf("%q keeps a carriage return", out)
		}
	})
}

func TestNoEncodingIsGuessed(t *testing.T) {
	for _, saved := range []string{"Zo\xeb \x80\n", "a\x00b\x00"} {
		if got := string(Normalize([]byte(saved))); got != saved {
			t.Errorf("%q became %q", saved, got)
		}
	}
}

func FuzzStream(f *testing.F) {
	f.Add("a log é漢😀\n")
	f.Fuzz(func(t *testing.T, text string) {
		text = "line " + strings.ToValidUTF8(text, "")
		for _, data := range [][]byte{[]byte(text), inUTF16("\ufeff"+text, binary.LittleEndian), inUTF16("\ufeff"+text, binary.BigEndian)} {
			r, err := Stream(bytes.NewReader(data))
			if err == nil {
				data, err = io.ReadAll(r)
			}
			if err != nil || strings.TrimPrefix(string(data), "\ufeff") != text {
				t.Errorf("%q became %q, %v", text, data, err)
			}
		}
	})
}
