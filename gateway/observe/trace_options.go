package observe

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/neso/neso/protocol"
)

// The settings that can change while the server runs, by their names in the protocol.
const (
	levelKey     = "trace_level"
	rateKey      = "trace_rate"
	countKey     = "trace_count"
	frequencyKey = "log_frequency"
)

// The bits of a trace level.
const (
	timestamps = 1 << iota
	tensors
)

var traceDefaults = map[string]int64{levelKey: 0, rateKey: 1000, countKey: -1, frequencyKey: 0}

var invalid = protocol.InvalidArgument.Errorf

// TraceOptions hold what --trace-config says. The zero value traces nothing.
type TraceOptions struct {
	settings      map[string][]string // by their names in the protocol
	openTelemetry bool
	file          string
	url           *url.URL
	resource      []string       // each KEY=VALUE
	batching      map[string]int // the bsp_ settings
}

// Set takes one value of --trace-config: [MODE,]SETTING=VALUE.
func (o *TraceOptions) Set(text string) (err error) {
	name, value, _ := strings.Cut(text, "=")
	if value == "" {
		return errors.New("expected SETTING=VALUE or MODE,SETTING=VALUE")
	}
	if o.settings == nil {
		o.settings, o.batching = map[string][]string{}, map[string]int{}
	}
	switch name = strings.ToLower(name); name {
	case "mode":
		if o.openTelemetry = strings.EqualFold(value, "opentelemetry"); !o.openTelemetry && !strings.EqualFold(value, "triton") {
			return errors.New("the mode must be triton or opentelemetry")
		}
	case "level":
		o.settings[levelKey] = append(o.settings[levelKey], strings.ToUpper(value))
	case "rate", "count":
		o.settings["trace_"+name] = []string{value}
	case "triton,log-frequency":
		o.settings[frequencyKey] = []string{value}
	case "triton,file":
		o.file = value
	case "opentelemetry,url":
		if !strings.Contains(value, "://") {
			value = "http://" + value
		}
		if o.url, err = url.Parse(value); err != nil || o.url.Host == "" {
			return errors.New("expected a URL such as http://localhost:4318/v1/traces")
		}
	case "opentelemetry,resource":
		if !strings.Contains(value, "=") {
			return errors.New("expected opentelemetry,resource=KEY=VALUE")
		}
		o.resource = append(o.resource, value)
	case "opentelemetry,bsp_max_queue_size", "opentelemetry,bsp_schedule_delay", "opentelemetry,bsp_max_export_batch_size":
		n, err := strconv.ParseUint(value, 10, 24)
		if err != nil || n == 0 {
			return errors.New("expected a whole number from 1 to 16777215")
		}
		o.batching[strings.TrimPrefix(name, "opentelemetry,")] = int(n)
	default:
		return fmt.Errorf("unknown setting %q; there are mode, level, rate, count, triton,{file,log-frequency} and "+
			"opentelemetry,{url,resource,bsp_max_queue_size,bsp_schedule_delay,bsp_max_export_batch_size}", name)
	}
	return nil
}

// parseSetting reads the one or more values of a setting.
func parseSetting(key string, values []string) (int64, error) {
	if key == levelKey {
		return parseLevel(values)
	}
	if len(values) > 1 {
		return 0, invalid("expect only 1 value for '%s'", key)
	}
	least, most := int64(0), int64(math.MaxUint32)
	if key == countKey {
		least, most = -1, math.MaxInt32
	}
	n, err := strconv.ParseInt(values[0], 10, 64)
	if err != nil || n < least || n > most {
		return 0, invalid("Unable to parse '%s', got: %s; expected a whole number from %d to %d", key, clip(values[0]), least, most)
	}
	return n, nil
}

func parseLevel(names []string) (level int64, err error) {
	for _, name := range names {
		switch name {
		case "OFF":
		case "TIMESTAMPS":
			level |= timestamps
		case "TENSORS":
			level |= tensors
		default:
			return 0, invalid("unknown trace level '%s'; there are OFF, TIMESTAMPS and TENSORS", clip(name))
		}
	}
	if level != 0 && slices.Contains(names, "OFF") {
		return 0, invalid("Expect only one trace level 'OFF' is specified")
	}
	return level, nil
}

func formatSetting(key string, value int64) []string {
	if key == levelKey {
		return [][]string{0: {"OFF"}, timestamps: {"TIMESTAMPS"}, tensors: {"TENSORS"}, timestamps | tensors: {"TIMESTAMPS", "TENSORS"}}[value]
	}
	return []string{strconv.FormatInt(value, 10)}
}
