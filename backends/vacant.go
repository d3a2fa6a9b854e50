package backends

import "errors"

// ErrVacant is the cause of an instance that only holds a place for one that may come. It is no fault, and is not reported.
var ErrVacant = errors.New("no server has this place")
