package slurmauth

import (
	"cmp"
	"os"
	"path/filepath"
)

// Where Slurm looks unless it is told otherwise.
const (
	ConfDir     = "/etc/slurm"
	LocalConf   = ConfDir + "/slurm.conf"
	LocalKey    = ConfDir + "/slurm.key"
	LocalJWKS   = ConfDir + "/slurm.jwks"
	MungeSocket = "/run/munge/munge.socket.2"
)

// NamedKey takes the first that is set: the flags' key and jwks, sackd's options,
// or Slurm's variables. Within one, a JWKS wins, as in Slurm. With none it is zero.
func NamedKey(key, jwks string, o Options, getenv func(string) string) KeyFile {
	for _, pair := range [][2]string{{jwks, key}, {o.JWKSFile, o.KeyFile}, {getenv("SLURM_SACK_JWKS"), getenv("SLURM_SACK_KEY")}} {
		if path := cmp.Or(pair[0], pair[1]); path != "" {
			return KeyFile{Path: path, JWKS: pair[0] != ""}
		}
	}
	return KeyFile{}
}

// KeyIn returns the key that Slurm takes from the directory of its config.
func KeyIn(dir string) KeyFile {
	_, err := os.Stat(filepath.Join(dir, keyName(true)))
	return KeyFile{Path: filepath.Join(dir, keyName(err == nil)), JWKS: err == nil}
}
