package remote

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/internal/textfile"
	"github.com/neso/neso/protocol/config"
)

// The parameters of a config.
const (
	paramPrefix     = "REMOTE_"
	paramAddresses  = paramPrefix + "ADDRESSES"
	paramModel      = paramPrefix + "MODEL"
	paramMaxServers = paramPrefix + "MAX_SERVERS"
	paramInFlight   = paramPrefix + "IN_FLIGHT"
	paramCA         = paramPrefix + "CA_FILE"
	paramCert       = paramPrefix + "CERT_FILE"
	paramKey        = paramPrefix + "KEY_FILE"
	paramAPIKey     = paramPrefix + "API_KEY_FILE"
)

var params = []string{paramAddresses, paramModel, paramMaxServers, paramInFlight, paramCA, paramCert, paramKey, paramAPIKey}

const defaultMaxServers = 8

type settings struct {
	addresses     []address
	name, version string // of the model on the servers; the empty version is their highest
	maxServers    int    // behind one host name
	inFlight      int    // on one server; 0 to follow its config
	options       []kserve.Option
}

type address struct{ scheme, host, port string }

func (a address) String() string { return net.JoinHostPort(a.host, a.port) }

func readSettings(spec *backends.Spec) (s settings, err error) {
	c := spec.Config
	for key := range c.Parameters {
		if strings.HasPrefix(key, paramPrefix) && !slices.Contains(params, key) {
			return s, fmt.Errorf("parameter %s is not one of %s", key, strings.Join(params, ", "))
		}
	}
	s.name = cmp.Or(config.Param(c, paramModel), c.Name)
	if _, err := os.Stat(spec.VersionDir()); err == nil {
		s.version = strconv.FormatInt(spec.Version, 10)
	}
	s.maxServers = defaultMaxServers
	for key, field := range map[string]*int{paramMaxServers: &s.maxServers, paramInFlight: &s.inFlight} {
		if text := config.Param(c, key); text != "" {
			if *field, err = strconv.Atoi(text); err != nil || *field < 1 || *field > maxInstances {
				return s, fmt.Errorf("parameter %s must be a number from 1 to %d, got %q", key, maxInstances, text)
			}
		}
	}
	if s.addresses, err = parseAddresses(config.Param(c, paramAddresses)); err != nil {
		return s, fmt.Errorf("parameter %s: %w", paramAddresses, err)
	}
	s.options, err = credentials(spec)
	s.options = append(s.options, kserve.WithPool(spec.Pool))
	return s, err
}

func parseAddresses(list string) (addresses []address, err error) {
	for _, text := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		scheme, rest, found := strings.Cut(text, "://")
		if !found {
			scheme, rest = "grpc", text
		}
		a := address{scheme: scheme}
		if a.host, a.port, err = net.SplitHostPort(strings.TrimSuffix(rest, "/")); err == nil {
			_, err = strconv.ParseUint(a.port, 10, 16)
		}
		if err != nil || a.host == "" || (scheme != "grpc" && scheme != "grpcs") {
			return nil, fmt.Errorf("%q is not a gRPC address, such as worker:8001 or grpcs://worker:8001", text)
		}
		if !slices.Contains(addresses, a) {
			addresses = append(addresses, a)
		}
	}
	if len(addresses) == 0 {
		return nil, errors.New(`it must list the servers' gRPC addresses, such as "gpu-host:8001,npu-host:8001"`)
	}
	return addresses, nil
}

// credentials reads the secrets, which lie in files because any client may read a config.
func credentials(spec *backends.Spec) (options []kserve.Option, err error) {
	paths := map[string]string{}
	for _, key := range []string{paramCA, paramCert, paramKey, paramAPIKey} {
		if name := config.Param(spec.Config, key); filepath.IsLocal(name) {
			paths[key] = filepath.Join(spec.Dir, name)
		} else if name != "" {
			return nil, fmt.Errorf("parameter %s: '%s' lies outside the model's folder", key, name)
		}
	}
	if cmp.Or(paths[paramCA], paths[paramCert], paths[paramKey]) != "" {
		tls, err := kserve.LoadTLS(paths[paramCA], paths[paramCert], paths[paramKey])
		if err != nil {
			return nil, err
		}
		options = append(options, kserve.WithTLS(tls))
	}
	if path := paths[paramAPIKey]; path != "" {
		key, err := firstKey(path)
		if err != nil {
			return nil, err
		}
		options = append(options, kserve.WithHeader("authorization", "Bearer "+key))
	}
	return options, nil
}

// firstKey reads a file such as a server's --api-key-file.
func firstKey(path string) (string, error) {
	lines, err := textfile.Lines(path)
	if err != nil {
		return "", err
	}
	for _, key := range textfile.Entries(lines) {
		return key, nil
	}
	return "", fmt.Errorf("%s holds no key", path)
}
