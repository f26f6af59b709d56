package doctor

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
)

// portRange is SrunPortRange. The zero value is any port.
type portRange struct{ first, last uint16 }

func parsePorts(text string) (r portRange) {
	if _, err := fmt.Sscanf(text, "%d-%d", &r.first, &r.last); err != nil || r.first == 0 || r.last < r.first {
		return portRange{}
	}
	return r
}

func (r portRange) String() string {
	if r.first == 0 {
		return "all TCP ports (or those of an SrunPortRange)"
	}
	return fmt.Sprintf("TCP ports %d-%d", r.first, r.last)
}

// listen starts at a random port, as srun does.
func (r portRange) listen() (l net.Listener, err error) {
	count := int(r.last-r.first) + 1
	start := rand.N(count)
	for i := range count {
		if l, err = net.Listen("tcp", ":"+strconv.Itoa(int(r.first)+(start+i)%count)); !errors.Is(err, syscall.EADDRINUSE) {
			return l, err
		}
	}
	return nil, fmt.Errorf("%s are all in use", r)
}
