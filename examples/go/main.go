// Command go prints the objects in a photo: go run ./examples/go PHOTO HOST:PORT
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/protocol"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: go run ./examples/go PHOTO HOST:PORT")
	}
	if err := detect(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func detect(path, address string) error {
	photo, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	client, err := kserve.Dial(address)
	if err != nil {
		return err
	}
	defer client.Close()
	file := kserve.StringTensor("FILE", protocol.Shape{1}, string(photo))
	resp, err := client.Infer(context.Background(), &protocol.Request{Model: "yolov11_image", Inputs: []protocol.Tensor{file}})
	if err != nil {
		return err
	}
	boxes, boxesErr := kserve.Values[float32](resp, "BOXES")
	labels, labelsErr := kserve.Strings(resp, "LABELS")
	if err := errors.Join(boxesErr, labelsErr); err != nil {
		return err
	}
	for i, label := range labels {
		fmt.Printf("%s %.2f %.0f\n", label, boxes[6*i+4], boxes[6*i:][:4])
	}
	return nil
}
