// Package exposition writes Prometheus's text format. The official client
// would add more to the binary's size and start-up than a task prolog can spare.
package exposition

import (
	"fmt"
	"strconv"
	"strings"

	"sagent/internal/printable"
)

// ContentType is that of a Page.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// Page is one scrape. The zero value is empty.
type Page struct{ families []*Family }

// Family is the samples of one name.
type Family struct {
	name, kind, help string
	samples          []byte
}

// Gauge starts a family of values that rise and fall.
func (p *Page) Gauge(name, help string) *Family { return p.family(name, "gauge", help) }

// Counter starts a family of values that only rise.
func (p *Page) Counter(name, help string) *Family { return p.family(name, "counter", help) }

func (p *Page) family(name, kind, help string) *Family {
	f := &Family{name: name, kind: kind, help: help}
	p.families = append(p.families, f)
	return f
}

// Add takes each label as its name and then its value, which may be any text.
func (f *Family) Add(value float64, labels ...string) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	var pairs []string
	for i := 0; i+1 < len(labels); i += 2 {
		pairs = append(pairs, labels[i]+`="`+escape.Replace(printable.Line(labels[i+1]))+`"`)
	}
	name := f.name
	if len(pairs) > 0 {
		name += "{" + strings.Join(pairs, ",") + "}"
	}
	f.samples = fmt.Appendln(f.samples, name, strconv.FormatFloat(value, 'f', -1, 64))
}

// Bytes leaves out the families that have no sample.
func (p *Page) Bytes() (text []byte) {
	for _, f := range p.families {
		if len(f.samples) > 0 {
			text = fmt.Appendf(text, "# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n%[4]s", f.name, f.help, f.kind, f.samples)
		}
	}
	return text
}

// Bool is 1 for true.
func Bool(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
