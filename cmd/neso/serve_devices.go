package main

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/neso/neso/backends/device"
	"github.com/neso/neso/gateway"
)

func deviceFlags(flags *pflag.FlagSet, o *gateway.Options) func() error {
	d := &o.Models.Env.Devices
	d.Affinity, d.Policies = device.Affinity(os.Getenv(device.AffinityVariable)), map[string]device.Policy{}
	flags.Var((*boolValue)(&d.GroupByNUMA), "group-cpu-by-numa", "deal CPU instances out among the NUMA nodes, and pin them there")
	flags.Func("core-ranges", "deal CPU instances out among these `cores`, such as 0-7 or 0-3,16-19, and pin them there; repeat it for each range", func(text string) error {
		for list := range strings.FieldsSeq(text) {
			cpus, err := device.ParseCPUs(list)
			if err != nil {
				return err
			}
			d.CoreRanges = append(d.CoreRanges, cpus)
		}
		return nil
	})
	flags.Func("host-policy", "pin the instances of a policy: `NAME,cpu-cores=0-7` or NAME,numa-node=0; may be repeated", func(text string) (err error) {
		name, setting, _ := strings.Cut(text, ",")
		policy := d.Policies[name]
		switch key, value, _ := strings.Cut(setting, "="); key {
		case "cpu-cores":
			policy.CPUs, err = device.ParseCPUs(value)
		case "numa-node":
			policy.Node, err = strconv.Atoi(value)
		default:
			err = errors.New("expected NAME,cpu-cores=LIST or NAME,numa-node=NUMBER")
		}
		d.Policies[name] = policy
		return err
	})
	return func() error { return d.Check() }
}
