package llm

import (
	"bytes"
	"cmp"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
)

const redacted = "[redacted]"

var (
	secretName = regexp.MustCompile(`(?i)(^|[-_])(api_?key|key|token|secret|password|authorization|cookie)$`)
	urlSecret  = regexp.MustCompile(`://[^/\s]+@`)
)

// A redactor takes tokens, keys and passwords out of text.
type redactor struct{ replacer *strings.Replacer }

// newRedactor hides the given secrets, and the values that secret-sounding names
// have in command lines and in the environment.
func newRedactor(secrets, args, environment []string) *redactor {
	hiding := false
	for _, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		switch flag := strings.HasPrefix(arg, "-"); {
		case hiding && !flag: // vLLM's --api-key takes several
			secrets = append(secrets, arg)
		case joined && secretName.MatchString(name):
			secrets, hiding = append(secrets, value), false
		default:
			hiding = flag && secretName.MatchString(name)
		}
	}
	for _, variable := range environment {
		// A short value is a setting, as in HF_HUB_DISABLE_IMPLICIT_TOKEN=1.
		if name, value, _ := strings.Cut(variable, "="); secretName.MatchString(name) && len(value) > len("false") {
			secrets = append(secrets, value)
		}
	}
	var parts []string // each word, since "Bearer KEY" may be printed as KEY, or over two lines
	for _, secret := range secrets {
		parts = append(parts, strings.Fields(strings.TrimPrefix(secret, "Bearer "))...)
	}
	slices.SortFunc(parts, func(a, b string) int { return cmp.Compare(len(b), len(a)) }) // one may start with another
	var pairs []string
	for _, part := range parts {
		pairs = append(pairs, part, redacted)
	}
	return &redactor{strings.NewReplacer(pairs...)}
}

func (r *redactor) redact(text string) string {
	return urlSecret.ReplaceAllString(r.replacer.Replace(text), "://"+redacted+"@")
}

// command redacts arguments before it quotes them, since quoting could disguise a secret.
func (r *redactor) command(args []string) string {
	shown := make([]string, len(args))
	for i, arg := range args {
		shown[i] = r.redact(arg)
	}
	return shellquote.Join(shown...)
}

// A redactingWriter holds back a line until it is whole, since a secret may arrive in pieces.
type redactingWriter struct {
	*redactor
	to      io.Writer
	pending []byte
}

func (w *redactingWriter) Write(p []byte) (int, error) {
	end := bytes.LastIndexAny(p, "\r\n") + 1
	if w.pending = append(w.pending, p[:end]...); end > 0 {
		if err := w.flush(); err != nil {
			return 0, err
		}
	}
	w.pending = append(w.pending, p[end:]...)
	return len(p), nil
}

func (w *redactingWriter) flush() error {
	_, err := io.WriteString(w.to, w.redact(string(w.pending)))
	w.pending = w.pending[:0]
	return err
}
