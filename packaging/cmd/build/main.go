// Command build is `make build`. It stands apart from ship so that it compiles
// in a moment, and on any system.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"

	"sagent/internal/hint"
	"sagent/packaging/internal/binary"
)

func main() {
	arch := flag.String("arch", runtime.GOARCH, "build for Linux on `GOARCH`")
	flag.Parse()
	ctx := context.Background()
	cc, err := binary.Compiler(ctx, *arch, os.Getenv("CC"))
	if err != nil {
		fmt.Printf("Without a C compiler for Linux there is no NVML probe: GPUs will come from the driver's files.\n%s\n", hint.Text(err))
	}
	if err := (binary.Recipe{Arch: *arch, CC: cc}).Build(ctx, "bin/sagent"); err != nil {
		fmt.Fprintln(os.Stderr, "build:", hint.Text(err))
		os.Exit(1)
	}
}
