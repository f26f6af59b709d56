package slurmauth

import (
	"encoding/binary"
	"io"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"sagent/agent/internal/slurmrpc"
)

// oldController stands in for Slurm 23.11 or 24.05, which close the connection on a wrong key.
func oldController(t *testing.T, key Key) controller {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	token, be := regexp.MustCompile(`eyJ[\w.-]+`), binary.BigEndian
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			var size uint32
			_ = binary.Read(conn, be, &size)
			request, _ := io.ReadAll(io.LimitReader(conn, int64(size)))
			if key.signer.Signed(string(token.Find(request))) {
				// The request comes back as a RESPONSE_CONTROL_STATUS, with a body that says "in charge".
				const kind, bodyLength, response = 4, 6, 2054
				body := be.AppendUint64([]byte{0, 0}, 1)
				be.PutUint16(request[kind:], response)
				be.PutUint32(request[bodyLength:], uint32(len(body)))
				_, _ = conn.Write(append(append(be.AppendUint32(nil, size+uint32(len(body))), request...), body...))
			}
			_ = conn.Close()
		}
	}()
	return controller{peer: listener.Addr().String()}
}

func TestAControllerThatHangsUpGetsTheNextKey(t *testing.T) {
	for _, held := range []string{"old", "new"} {
		s := poll{
			controllers: []controller{oldController(t, plain(held))}, keys: []Key{plain("old"), plain("new")},
			client: slurmrpc.Client{Version: slurmrpc.V2311, Lifetime: time.Minute},
		}
		if a := s.findInCharge(t.Context()); a.err != nil || !a.key.equal(plain(held)) {
			t.Errorf("a controller with the %s key gave %v, and the key %s", held, a.err, a.key.content)
		}
	}
}

func TestAMissingIncludeIsNamed(t *testing.T) {
	dir := t.TempDir()
	for include, missing := range map[string]bool{"nodes.conf": false, "/dev/null": false, "gone.conf": true, dir + "/site/gone.conf": true} {
		c := Conf{{Name: "slurm.conf", Exists: true, Content: []byte("Include " + include + "\n")}, {Name: "nodes.conf", Exists: true}}
		if err := c.CheckIncludes(dir); (err != nil) != missing || missing && !strings.Contains(err.Error(), "Include "+include) {
			t.Errorf("%s gave %v", include, err)
		}
	}
}
