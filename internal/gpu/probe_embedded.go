//go:build nvml

package gpu

import _ "embed" // for the probe

// probe is cmd/nvml-probe, which `make build` shows here through an overlay.
//
//go:embed nvml-probe
var probe string
