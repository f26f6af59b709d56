package slurmrpc

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"math"
	"strings"
	"time"

	"github.com/cloudflare/circl/xof/k12"
)

// Key signs auth/slurm credentials, which are HS256 JSON web tokens.
type Key struct {
	ID     string // the kid of a JWKS entry; empty for a slurm.key
	Secret []byte
}

type tokenHeader struct {
	Algorithm string `json:"alg"`
	KeyID     string `json:"kid,omitempty"`
	Type      string `json:"typ"`
}

type tokenClaims struct {
	Context   string `json:"context"`
	IssuedAt  int64  `json:"iat"`
	Expires   int64  `json:"exp"`
	Version   uint16 `json:"ver"`
	ReaderUID uint32 `json:"ruid"`
	UID       uint32 `json:"uid"`
	GID       uint32 `json:"gid"`
	Host      string `json:"host"`
	Payload   []byte `json:"payload"`
}

// DefaultLifetime is how long Slurm's credentials last unless AuthInfo sets a ttl.
const DefaultLifetime = time.Minute

const (
	anyReader = math.MaxUint32
	hashK12   = 2
)

// token returns a credential that is good for this one message only.
func (c Client) token(kind messageType, body []byte) string {
	claims := c.claims("auth", c.Lifetime)
	claims.Payload = digest(kind, body)
	return encodeJWT(c.Key, claims)
}

func (c Client) claims(context string, lifetime time.Duration) tokenClaims {
	now := time.Now()
	return tokenClaims{
		Context: context, IssuedAt: now.Unix(), Expires: now.Add(lifetime).Unix(),
		Version: c.Version.wire(), ReaderUID: anyReader, UID: c.UID, GID: c.GID, Host: c.Host,
	}
}

// encodeJWT signs claims as a JSON Web Token.
func encodeJWT[Claims any](k Key, claims Claims) string {
	header, _ := json.Marshal(tokenHeader{"HS256", k.ID, "JWT"}) // plain structs cannot fail
	payload, _ := json.Marshal(claims)
	signed := base64.RawURLEncoding.EncodeToString(header) + "." + base64.RawURLEncoding.EncodeToString(payload)
	return signed + "." + k.sign(signed)
}

// digest uses KangarooTwelve, which Slurm loads whatever its HashPlugin says.
func digest(kind messageType, body []byte) []byte {
	sum := make([]byte, 1+32)
	sum[0] = hashK12
	k12.Draft10Sum(sum[1:], body, be.AppendUint16(nil, uint16(kind)))
	return sum
}

func (k Key) sign(text string) string {
	mac := hmac.New(sha256.New, k.Secret)
	mac.Write([]byte(text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// Signed reports whether token was made with k.
func (k Key) Signed(token string) bool {
	dot := strings.LastIndexByte(token, '.')
	return dot > 0 && hmac.Equal([]byte(token[dot+1:]), []byte(k.sign(token[:dot])))
}
