package fleet

import (
	"crypto/sha256"
	"hash"
)

// keepLimit is how much of each of a node's two streams is held. All that run
// at once hold at most 64 MiB.
func keepLimit(parallel int) int { return min(1<<20, (32<<20)/max(parallel, 1)) }

// capture holds the start of a stream, and a sum of all of it.
type capture struct {
	limit int
	start []byte
	size  int64
	sum   hash.Hash
}

func newCapture(limit int) *capture { return &capture{limit: limit, sum: sha256.New()} }

func (c *capture) Write(data []byte) (int, error) {
	c.start = append(c.start, data[:min(len(data), c.limit-len(c.start))]...)
	c.size += int64(len(data))
	return c.sum.Write(data)
}

func (c *capture) cut() bool { return c.size > int64(len(c.start)) }

// text is the start, without half a character at a cut.
func (c *capture) text() []byte {
	if c.cut() {
		return c.start[:wholeRunes(c.start)]
	}
	return c.start
}
