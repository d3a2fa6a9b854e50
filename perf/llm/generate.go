package llm

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"strings"
)

// generateStream is the generate extension of Neso and Triton. The server hands
// each field to the model as an input of that name, or else as a parameter.
type generateStream struct {
	model, path string
	counts      []string // inputs that ask for counts of tokens, as Triton's LLM backends have
}

func (g *generateStream) modelPath() string { return "/v2/models/" + url.PathEscape(g.model) }

func (g *generateStream) describe(ctx context.Context, c *client) (string, error) {
	var server, model struct {
		Name   string
		Inputs []struct{ Name string }
	}
	if err := c.get(ctx, g.modelPath(), &model); err != nil {
		return "", err
	}
	g.counts = nil
	for _, input := range model.Inputs {
		if strings.HasPrefix(input.Name, "return_num_") && strings.HasSuffix(input.Name, "put_tokens") {
			g.counts = append(g.counts, input.Name)
		}
	}
	err := c.get(ctx, "/v2", &server)
	return server.Name, err
}

func (g *generateStream) request(prompt string, tokens int) (string, map[string]any) {
	fields := map[string]any{"text_input": prompt, "stream": true, "max_tokens": tokens, "ignore_eos": true}
	for _, name := range g.counts {
		fields[name] = true
	}
	return cmp.Or(g.path, g.modelPath()+"/generate_stream"), fields
}

func (*generateStream) read(event []byte, r *reply) (bool, error) {
	var response struct {
		Error  any
		Text   *string `json:"text_output"`
		Input  int     `json:"num_input_tokens"`
		Output int     `json:"num_output_tokens"` // in this response
	}
	if err := json.Unmarshal(event, &response); err != nil {
		return false, err
	}
	if response.Error != nil {
		return false, errStream
	}
	r.input, r.output = max(r.input, response.Input), r.output+response.Output
	if response.Text != nil && *response.Text != "" {
		r.pieces++
	}
	return response.Text != nil, nil
}
