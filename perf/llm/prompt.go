package llm

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
)

// words are so common that, after a space, each is one token in the tokenizers of language models.
var words = strings.Fields(`the of and to in is that it for was on are as with his they at be this from have or by one had
	not but what all were when we there can an your which their said if do will each about how up out them then she many some
	so these would other into has more her two like him see time could no make than first been its who now people my made over
	did down only way find use may water long little very after called just where most know get through back much before go
	good new our used me man too any day same right look think also around another came come work three must because does part
	even place well such here take why help put years different away again off went old number great tell men say small every
	found still between name should home big give air line set own under read last never us left end while might next
	below saw something thought both few those always show large often together asked house world going want school important`)

// prompt returns n random words. It is never seeded: no two prompts may share a
// prefix that a server could have cached, even over separate runs.
func prompt(n int) string {
	var text strings.Builder
	for range n {
		text.WriteByte(' ')
		text.WriteString(words[rand.IntN(len(words))])
	}
	return text.String()
}

// calibrate returns how many words the server counts as that many tokens, with its
// special tokens and chat template. If it counts none, a word is taken for a token.
func (c *client) calibrate(ctx context.Context, tokens int) (int, error) {
	n, perWord := (tokens+1)/2, 1.0 // from below, since the target may be all that the model takes
	var lastN, counted, best, bestCounted int
	miss := func(count int) float64 { return math.Abs(float64(count - tokens)) }
	for range 8 {
		r, err := c.generate(ctx, prompt(n), 1)
		if err != nil {
			return 0, err
		}
		if r.input == 0 {
			return tokens, nil
		}
		if lastN > 0 {
			perWord = max(1, float64(r.input-counted)/float64(n-lastN))
		}
		if lastN, counted = n, r.input; best == 0 || miss(counted) < miss(bestCounted) {
			best, bestCounted = n, counted
		}
		if n = max(1, n+int(math.Round(float64(tokens-counted)/perWord))); n == lastN {
			break
		}
	}
	if miss(bestCounted) > 0.05*float64(tokens) {
		return 0, fmt.Errorf("no prompt is %d tokens long on this server: the nearest has %d, with what the server adds", tokens, bestCounted)
	}
	return best, nil
}
