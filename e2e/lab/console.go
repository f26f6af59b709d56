package lab

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// ConsoleLoop is the bash script at the far end of a Console. It takes scripts
// that end in NUL, and answers each with its output and its status.
const ConsoleLoop = `while IFS= read -r -d '' script; do
	said=$(timeout 90 bash -euo pipefail -c "$script" 2>&1 </dev/null)
	printf '%s\0%d\0' "$said" $?
done`

// Console runs one script after another over a connection that stays open.
// That spares the delay of entering the node for each, which would blur a measured time.
type Console struct {
	mu  sync.Mutex
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

// OpenConsole runs argv in the node, for as long as the cluster lasts at most.
// It must end up running ConsoleLoop, there or elsewhere.
func (n *Node) OpenConsole(ctx context.Context, argv ...string) (c *Console, err error) {
	c = &Console{cmd: n.cluster.lab.podmanCommand(ctx, n.cluster.life, slices.Concat([]string{"exec", "--interactive", n.container()}, argv)...)}
	if c.in, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.out = bufio.NewReader(out)
	return c, c.cmd.Start()
}

// Run returns what the script printed on both streams. It stops at the first failure.
func (c *Console) Run(script string) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := io.WriteString(c.in, script+"\x00")
	var reply [2]string
	for i := 0; i < len(reply) && err == nil; i++ {
		reply[i], err = c.out.ReadString(0)
		reply[i] = strings.TrimSuffix(reply[i], "\x00")
	}
	if err != nil {
		return "", fmt.Errorf("the connection has ended: %w", err)
	}
	status, err := strconv.Atoi(reply[1])
	if err != nil {
		return "", fmt.Errorf("the connection sent %q for a status", reply[1])
	}
	return reply[0], Result{Stdout: reply[0], Status: status}.Err()
}

// Close lets the far end finish, and waits for it.
func (c *Console) Close() error {
	_ = c.in.Close()
	return c.cmd.Wait()
}
