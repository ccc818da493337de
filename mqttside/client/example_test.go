package client_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/txgate/txgate/mqttside/client"
)

// A sale reaches both queues, or neither.
func Example() {
	ctx := context.Background()
	c, err := client.Connect(ctx, client.Options{URL: gatewayURL})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	err = c.Batch(ctx,
		client.Put("orders", client.Text("one coffee")),
		client.Put("stock", client.Text("beans -18g")))
	if err != nil {
		log.Fatal(err)
	}

	// The order is removed in the same commit that puts its receipt.
	err = c.Take(ctx, client.Source{Queue: "orders"}, func(tx *client.Tx, order *client.Delivery) error {
		body, err := order.Bytes(ctx)
		if err != nil {
			return err
		}
		fmt.Printf("%s ordered %s\n", order.From, body)
		return tx.Put(ctx, "receipts", client.Text("served "+order.ID))
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: anonymous ordered one coffee
}

func ExampleClient_Begin() {
	ctx := context.Background()
	c, err := client.Connect(ctx, client.Options{URL: gatewayURL})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	// Commit reports any error of these, and then nothing has taken effect.
	tx := c.Begin(0)
	tx.Put(ctx, "readings", client.Message{Body: []byte("21.5"), Priority: new(uint8(7))})
	tx.Put(ctx, "not a name", client.Text("48%"))
	fmt.Println(client.Code(tx.Commit(ctx)))

	_, err = c.Begin(0).Get(ctx, client.Source{Queue: "readings"})
	fmt.Println(err)
	// Output:
	// BAD_COMMAND
	// no message is waiting
}

// Neither side holds a large body whole.
func ExampleDelivery_Save() {
	ctx := context.Background()
	c, err := client.Connect(ctx, client.Options{URL: gatewayURL})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	var image io.Reader = strings.NewReader(strings.Repeat("firmware", 1<<17))
	if err := c.Put(ctx, "images", client.Message{Stream: image}); err != nil {
		log.Fatal(err)
	}

	var file bytes.Buffer
	err = c.Take(ctx, client.Source{Queue: "images"}, func(_ *client.Tx, d *client.Delivery) error {
		return d.Save(ctx, &file)
	})
	fmt.Println(file.Len(), err)
	// Output: 1048576 <nil>
}
