//go:build !race

package slab

func poison([]byte) {}
