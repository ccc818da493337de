// Upload puts a file on a queue. Run it again with the same name, and it resumes.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/txgate/txgate/mqttside/client"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: upload NAME FILE")
	}
	file, err := os.Open(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	ctx := context.Background()
	c, err := client.Connect(ctx, client.Options{
		Name: "camera", URL: os.Getenv("TXGATE_URL"), User: os.Getenv("TXGATE_USER"), Password: os.Getenv("TXGATE_PASSWORD"),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	if err := c.Resume(ctx, os.Args[1], client.Put("uploads", client.Message{Stream: file})); err != nil {
		log.Fatal(err)
	}
	fmt.Println("uploaded")
}
