// Package pb holds the generated protocol stubs. `make generate` rebuilds them.
package pb
