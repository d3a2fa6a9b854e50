package plan

import (
	"encoding/json"
	"net/http"
)

// Handler answers POST /solve, /target and /size. A refusal is a 400 with {"message": reason}.
func Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /solve", endpoint(Solve))
	mux.Handle("POST /target", endpoint(Target))
	mux.Handle("POST /size", endpoint(Size))
	return mux
}

func endpoint[Question, Answer any](answer func(Question) (Answer, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var question Question
		var reply any
		err := Decode(r.Body, &question) // whatever its Content-Type: `curl -d` calls JSON a form
		if err == nil {
			reply, err = answer(question)
		}
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
			reply = map[string]string{"message": err.Error()}
		}
		_ = json.NewEncoder(w).Encode(reply) // fails only if the client has gone
	}
}
