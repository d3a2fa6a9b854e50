package guard

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/neso/neso/internal/textfile"
)

// Headers returns a request's header or gRPC metadata by its lower-case name, or "".
type Headers func(name string) string

// The headers that carry an API key.
const (
	bearerHeader = "authorization"
	keyHeader    = "x-api-key"
)

// Keys is a set of API keys. It holds their hashes, so that a look-up's time tells nothing of a key.
type Keys map[[sha256.Size]byte]bool

// ReadKeys reads a file with one key a line. Blank lines and those that start with # are skipped.
func ReadKeys(path string) (Keys, error) {
	lines, err := textfile.Lines(path)
	if err != nil {
		return nil, err
	}
	var keys Keys
	for line, key := range textfile.Entries(lines) {
		if err := keys.Add(key); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, line, err)
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s holds no key: write one a line", path)
	}
	return keys, nil
}

// Add adds a key.
func (k *Keys) Add(key string) error {
	if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("a key must be printable ASCII with no spaces")
	}
	if *k == nil {
		*k = Keys{}
	}
	(*k)[sha256.Sum256([]byte(key))] = true
	return nil
}

// Check refuses a request that has none of the keys. The empty set admits all.
func (k Keys) Check(header Headers) error {
	if len(k) == 0 || k[sha256.Sum256([]byte(header(keyHeader)))] {
		return nil
	}
	if scheme, key, _ := strings.Cut(header(bearerHeader), " "); strings.EqualFold(scheme, "bearer") && k[sha256.Sum256([]byte(strings.TrimSpace(key)))] {
		return nil
	}
	return refuse(http.StatusUnauthorized, codes.Unauthenticated, "a valid API key is needed, as 'authorization: Bearer KEY' or 'x-api-key: KEY'")
}
