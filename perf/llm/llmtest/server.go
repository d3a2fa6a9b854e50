// Package llmtest is an OpenAI-compatible server whose timing is known.
package llmtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// A Server counts each word of a prompt as one token, and adds its Template.
type Server struct {
	First, Step time.Duration // until the first token, and for each later one
	Template    int
	PerChunk    int // tokens in each chunk after the first; 0 means 1
	// Admit, if set, sees each prompt, and may refuse it.
	Admit func(r *http.Request, prompt string, tokens int) error
}

func (s Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	if r.URL.Path == "/v1/models" {
		fmt.Fprint(w, `{"data": [{"owned_by": "llmtest"}]}`)
		return
	}
	var request struct {
		Prompt   string
		Messages []struct{ Content string }
		Tokens   int `json:"max_tokens"`
	}
	err := json.NewDecoder(r.Body).Decode(&request)
	choice := `{"text": " word"}`
	for _, message := range request.Messages {
		request.Prompt, choice = message.Content, `{"delta": {"content": " word"}}`
	}
	if err == nil && s.Admit != nil {
		err = s.Admit(r, request.Prompt, request.Tokens)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for sent := 0; sent < request.Tokens; sent += max(s.PerChunk, 1) {
		time.Sleep(time.Until(start.Add(s.First + time.Duration(sent)*s.Step)))
		fmt.Fprintf(w, "data: {\"choices\": [%s]}\n\n", choice)
		if http.NewResponseController(w).Flush() != nil {
			return
		}
	}
	fmt.Fprintf(w, "data: {\"choices\": [], \"usage\": {\"prompt_tokens\": %d, \"completion_tokens\": %d}}\n\ndata: [DONE]\n\n",
		s.Template+len(strings.Fields(request.Prompt)), request.Tokens)
}
