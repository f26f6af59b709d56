//go:build e2e

package e2e

import "fmt"

// footprint is what the daemon holds.
type footprint struct{ descriptors, goroutines, liveKiB, anonKiB int }

func (f footprint) String() string {
	return fmt.Sprintf("%d descriptors, %d goroutines, %d KiB live of %d", f.descriptors, f.goroutines, f.liveKiB, f.anonKiB)
}

// footprint takes the least of a few counts, since the daemon opens files for a moment all the time.
func (p *soakPod) footprint() (f footprint, err error) {
	text, err := p.root.Run(`least=9999
for _ in 1 2 3; do fds=(/proc/1/fd/*); ((least = least < ${#fds[@]} ? least : ${#fds[@]})); sleep 0.02; done
page=$(exec 3<>/dev/tcp/127.0.0.1/8080; printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3; cat <&3)
echo $least $(grep ^sagent_goroutines <<<"$page") $(grep ^sagent_heap_live <<<"$page") $(grep ^RssAnon /proc/1/status)`)
	if err == nil {
		_, err = fmt.Sscanf(text, "%d sagent_goroutines %d sagent_heap_live_bytes %d RssAnon: %d", &f.descriptors, &f.goroutines, &f.liveKiB, &f.anonKiB)
	}
	f.liveKiB >>= 10
	return f, err
}

func (s *soakCluster) footprintWithin(p *soakPod, within func(footprint) bool) error {
	return retry(s.patience, func() error {
		now, err := p.footprint()
		if err == nil && !within(now) {
			return fmt.Errorf("the daemon had %v, and has %v", p.idle, now)
		}
		p.last = now
		return err
	})
}

// descriptorsFlat allows for the output pipe of the first sshd, which the held sessions keep open.
func (s *soakCluster) descriptorsFlat(p *soakPod) error {
	return s.footprintWithin(p, func(f footprint) bool { return f.descriptors <= p.idle.descriptors+1 })
}

// goroutinesFlat allows for that pipe's reader.
func (s *soakCluster) goroutinesFlat(p *soakPod) error {
	return s.footprintWithin(p, func(f footprint) bool { return f.goroutines <= p.idle.goroutines+1 })
}

const (
	// liveSlackKiB is for the runtime's pools, and for the request during which it measures.
	liveSlackKiB = 384
	// anonSlackKiB is what Go's heap may hold between collections, and keep from the kernel after one.
	anonSlackKiB = 3 << 10
)

func (s *soakCluster) heapFlat(p *soakPod) error {
	return s.footprintWithin(p, func(f footprint) bool { return f.liveKiB <= p.idle.liveKiB+liveSlackKiB })
}

func (s *soakCluster) memoryFlat(p *soakPod) error {
	return s.footprintWithin(p, func(f footprint) bool { return f.anonKiB <= p.idle.anonKiB+anonSlackKiB })
}
