package protocol

import "context"

// An Inferer runs requests: a model, a whole server, or a client of one.
type Inferer interface {
	// Infer passes each response to emit, which owns it, in order and on the
	// calling goroutine. It returns once nothing uses req any more; the caller
	// still owns req, which Infer may have modified.
	//
	// A final response that is an error is returned instead of emitted.
	// An error from emit cancels the request and is returned.
	Infer(ctx context.Context, req *Request, emit func(*Response) error) error
}

// InferOne runs a request that must get exactly one response.
func InferOne(ctx context.Context, inferer Inferer, req *Request) (*Response, error) {
	var only *Response
	err := inferer.Infer(ctx, req, func(resp *Response) error {
		switch {
		case resp.Err != nil:
			return resp.Err
		case only == nil:
			only = resp
		case len(resp.Outputs) > 0:
			resp.Release()
			return Internal.Errorf("model '%s' sent several responses where one was expected", req.Model)
		}
		return nil
	})
	switch {
	case err != nil && only != nil:
		only.Release()
	case err == nil && only == nil:
		err = Internal.Errorf("model '%s' sent no response", req.Model)
	}
	if err != nil {
		return nil, err
	}
	return only, nil
}
