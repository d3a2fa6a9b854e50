package guard

import (
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
)

// A Site keeps web pages from driving one HTTP port through their visitor's browser.
type Site struct {
	hosts, origins []string
	checkHost      bool
}

// Site returns the checks for a port that listens on address. Host is checked on loopback, and wherever names are listed.
func (g *Guard) Site(address string) Site {
	bound, err := net.ResolveTCPAddr("tcp", address)
	return Site{g.Hosts, g.Origins, len(g.Hosts) > 0 || err != nil || bound.IP.IsLoopback()}
}

// Check refuses a request by its Host and Origin headers. It reports whether the
// request came from another origin that is allowed, and so needs CORS headers.
func (s Site) Check(host, origin string) (cors bool, err error) {
	if s.checkHost && !s.local(host) {
		return false, refuse(http.StatusForbidden, codes.PermissionDenied, "this server does not answer to the Host '%s': admit it with --allowed-host", host)
	}
	if _, own, _ := strings.Cut(origin, "://"); origin == "" || (own != "" && strings.EqualFold(own, host)) {
		return false, nil
	}
	if !listed(s.origins, origin) {
		return false, refuse(http.StatusForbidden, codes.PermissionDenied, "web pages at '%s' may not call this server: admit them with --cors-origin", origin)
	}
	return true, nil
}

// local reports whether host is out of a stranger's hands. A page can point its own name at
// 127.0.0.1 and become same-origin, but not an address or localhost.
func (s Site) local(host string) bool {
	if host == "" || strings.HasPrefix(host, "127.0.0.1:") {
		return true
	}
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = strings.ToLower(strings.Trim(host, "[]."))
	if host == "localhost" || strings.HasSuffix(host, ".localhost") || listed(s.hosts, host) {
		return true
	}
	_, err := netip.ParseAddr(host)
	return err == nil
}

func listed(allowed []string, name string) bool {
	return slices.ContainsFunc(allowed, func(a string) bool { return a == "*" || strings.EqualFold(a, name) })
}

// Handler puts the checks in front of a net/http handler, which they give no CORS headers.
func (s Site) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := s.Check(r.Host, r.Header.Get("Origin")); err != nil {
			http.Error(w, err.Error(), http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
