// Package pages holds what the metrics port offers beside metrics: the status page and the OpenAPI description.
package pages

import (
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
)

//go:embed status
var files embed.FS

// policy lets the page load its own files and nothing else, even if markup did get into it.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'"

// Handler serves the pages. Each look at the status page calls status for a value to send as JSON.
func Handler(version string, status func() any) http.Handler {
	page, _ := fs.Sub(files, "status") // the name is valid
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.Handle("GET /status.json", asJSON(status))
	mux.Handle("GET /openapi.json", asJSON(func() any { return describe(version) }))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-cache")
		mux.ServeHTTP(w, r)
	})
}

func asJSON(value func() any) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value()) // the browser may have gone
	}
}
