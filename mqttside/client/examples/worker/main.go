// Worker counts the lines of each job. Each job gets exactly one result.
package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/txgate/txgate/mqttside/client"
	"github.com/txgate/txgate/queueside"
)

func main() {
	ctx := context.Background()
	c, err := client.Connect(ctx, client.Options{
		Name: "worker", URL: os.Getenv("TXGATE_URL"), User: os.Getenv("TXGATE_USER"), Password: os.Getenv("TXGATE_PASSWORD"),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	// One commit removes the job and adds the result.
	count := func(tx *client.Tx, job *client.Delivery) error {
		body, err := job.Bytes(ctx)
		if err != nil {
			return err
		}
		return tx.Put(ctx, "results", client.Text(fmt.Sprintf("%d lines", bytes.Count(body, []byte("\n")))))
	}
	for {
		// After a timeout the job is back on its queue, and comes round again.
		if err := c.Consume(ctx, client.Source{Queue: "jobs"}, count); client.Code(err) != queueside.TxFinished {
			log.Fatal(err)
		}
	}
}
