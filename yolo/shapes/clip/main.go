// Command clip writes a clip of moving shapes to the file named by its argument.
package main

import (
	"context"
	"image"
	"log"
	"os"

	"github.com/neso/neso/yolo/shapes"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: clip OUT.mp4")
	}
	if err := shapes.WriteClip(context.Background(), os.Args[1], image.Pt(960, 540), 240, "-preset", "veryfast"); err != nil {
		log.Fatal(err)
	}
}
