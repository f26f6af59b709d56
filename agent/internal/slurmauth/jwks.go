package slurmauth

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"sagent/agent/internal/slurmrpc"
)

const minJWKSKey = 16

// jsonObject keeps the letter case of its names, as Slurm does. A struct would take "KID" for "kid".
type jsonObject map[string]json.RawMessage

// text is "" for a field that is absent or no string.
func (o jsonObject) text(name string) (value string) {
	_ = json.Unmarshal(o[name], &value)
	return value
}

// parseJWKS refuses what would be fatal to sackd, and returns the key that
// sackd signs with: the default one, else the first.
func parseJWKS(content []byte) (slurmrpc.Key, error) {
	var file jsonObject
	// The decoder's own messages can quote the secret.
	if e, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(content, &file)); ok {
		return slurmrpc.Key{}, fmt.Errorf("the JSON is broken at byte %d", e.Offset)
	}
	var entries []jsonObject
	if json.Unmarshal(file["keys"], &entries) != nil || len(entries) == 0 {
		return slurmrpc.Key{}, errors.New(`its "keys" list of objects is missing or empty`)
	}
	var signer slurmrpc.Key
	seen, hasDefault := map[string]bool{}, false
	for i, entry := range entries {
		key, err := jwksKey(entry)
		isDefault := strings.EqualFold(entry.text("use"), "default")
		switch {
		case err != nil:
			return slurmrpc.Key{}, fmt.Errorf("key %d %w", i+1, err)
		case seen[key.ID]:
			return slurmrpc.Key{}, fmt.Errorf(`key %d repeats a "kid"`, i+1)
		case isDefault && hasDefault:
			return slurmrpc.Key{}, fmt.Errorf("key %d is a second default", i+1)
		case isDefault || i == 0:
			signer, hasDefault = key, isDefault
		}
		seen[key.ID] = true
	}
	return signer, nil
}

func jwksKey(e jsonObject) (slurmrpc.Key, error) {
	// Slurm takes both base64 alphabets, padded or not.
	text := strings.NewReplacer("+", "-", "/", "_").Replace(strings.TrimRight(e.text("k"), "=\n"))
	secret, err := base64.RawURLEncoding.DecodeString(text)
	switch {
	case e.text("kid") == "":
		err = errors.New(`has no "kid"`)
	case !strings.EqualFold(e.text("kty"), "oct"):
		err = errors.New(`needs "kty": "oct"`)
	case !strings.EqualFold(e.text("alg"), "HS256"):
		err = errors.New(`needs "alg": "HS256"`)
	case e["exp"] != nil && json.Unmarshal(e["exp"], new(json.Number)) != nil:
		err = errors.New(`has an "exp" that is not a number`)
	case err != nil:
		err = errors.New(`has a "k" that is not base64`)
	case len(secret) < minJWKSKey:
		err = fmt.Errorf("is shorter than %d bytes", minJWKSKey)
	}
	return slurmrpc.Key{ID: e.text("kid"), Secret: secret}, err
}
