package llm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
)

// openAI is the completions API, or with chat set the chat completions API.
type openAI struct {
	model, path string
	chat        bool
}

func (o openAI) describe(ctx context.Context, c *client) (string, error) {
	var models struct {
		Data []struct {
			Owner string `json:"owned_by"`
		}
	}
	err := c.get(ctx, "/v1/models", &models)
	if refusal, ok := errors.AsType[*statusError](err); ok && refusal.code == http.StatusNotFound {
		err = nil // not every server lists its models
	}
	switch {
	case len(models.Data) == 0:
		return absent, err
	case models.Data[0].Owner == "vllm":
		return "vLLM", err
	}
	return cmp.Or(models.Data[0].Owner, absent), err
}

func (o openAI) request(prompt string, tokens int) (string, map[string]any) {
	fields := map[string]any{
		"model": o.model, "max_tokens": tokens, "ignore_eos": true,
		"stream": true, "stream_options": map[string]bool{"include_usage": true},
	}
	if o.chat {
		fields["messages"] = []map[string]string{{"role": "user", "content": prompt}}
		return cmp.Or(o.path, "/v1/chat/completions"), fields
	}
	fields["prompt"] = prompt
	return cmp.Or(o.path, "/v1/completions"), fields
}

// Any chunk with choices is a step, even one without text.
func (openAI) read(event []byte, r *reply) (bool, error) {
	if string(event) == "[DONE]" {
		return false, nil
	}
	var chunk struct {
		Error   any
		Object  string
		Choices []struct {
			Text  string
			Delta struct {
				Content, Reasoning string
				ReasoningContent   string `json:"reasoning_content"`
			}
		}
		Usage *struct {
			Input   int `json:"prompt_tokens"`
			Output  int `json:"completion_tokens"`
			Details struct {
				Cached int `json:"cached_tokens"`
			} `json:"prompt_tokens_details"`
		}
	}
	if err := json.Unmarshal(event, &chunk); err != nil {
		return false, err
	}
	if chunk.Error != nil || chunk.Object == "error" {
		return false, errStream
	}
	if u := chunk.Usage; u != nil {
		r.input, r.output, r.cached = u.Input, u.Output, u.Details.Cached
	}
	if len(chunk.Choices) == 0 {
		return false, nil
	}
	if c := chunk.Choices[0]; cmp.Or(c.Text, c.Delta.Content, c.Delta.Reasoning, c.Delta.ReasoningContent) != "" {
		r.pieces++
	}
	return true, nil
}
