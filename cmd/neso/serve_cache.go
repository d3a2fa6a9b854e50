package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/neso/neso/gateway"
	"github.com/neso/neso/gateway/cache"
)

func cacheFlags(flags *pflag.FlagSet, o *gateway.Options) func() error {
	size := flags.Int64("response-cache-byte-size", 0, "the older way to give the response cache's size in `bytes`")
	flags.Func("cache-config", "`local,size=BYTES` turns the response cache on, for models that enable it", func(value string) (err error) {
		text, ok := strings.CutPrefix(value, "local,size=")
		if *size, err = strconv.ParseInt(text, 10, 64); !ok || err != nil || *size < 0 {
			return errors.New("expected local,size=BYTES: the local cache is the only one")
		}
		return nil
	})
	return func() error {
		if *size > 0 {
			o.Models.Services.Cache = cache.New(*size)
		}
		return nil
	}
}
