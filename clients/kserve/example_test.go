package kserve_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/protocol"
)

func Example() {
	client, err := kserve.Dial(address, kserve.WithTimeout(time.Minute)) // such as localhost:8001 or http://localhost:8000
	if err != nil {
		log.Fatal(err)
	}
	resp, err := client.Infer(context.Background(), &protocol.Request{
		Model:  "echo",
		Inputs: []protocol.Tensor{kserve.Tensor("INPUT0", protocol.Shape{1, 3}, []float32{1, 2, 3})},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(kserve.Values[float32](resp, "OUTPUT0"))
	client.Close()
	// Output: [1 2 3] <nil>
}

func ExampleClient_Responses() {
	client, err := kserve.Dial(address)
	if err != nil {
		log.Fatal(err)
	}
	req := &protocol.Request{Model: "repeat", Inputs: []protocol.Tensor{kserve.StringTensor("INPUT0", protocol.Shape{1}, "hello")}}
	for resp, err := range client.Responses(context.Background(), req) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(kserve.Strings(resp, "OUTPUT0"))
	}
	client.Close()
	// Output:
	// [hello] <nil>
	// [hello] <nil>
}

func ExampleClient_Infer_errors() {
	client, err := kserve.Dial(address)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	switch _, err := client.Infer(context.Background(), &protocol.Request{Model: "missing"}); {
	case errors.Is(err, kserve.ErrNotSent):
		fmt.Println("safe to send to another server")
	case errors.Is(err, protocol.NotFound):
		fmt.Println("no such model")
	}
	// Output: no such model
}
