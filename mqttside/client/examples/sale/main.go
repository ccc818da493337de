// Sale records an order and its change of stock: both happen, or neither.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/txgate/txgate/mqttside/client"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: sale ITEM")
	}
	ctx := context.Background()
	c, err := client.Connect(ctx, client.Options{
		Name: "till", URL: os.Getenv("TXGATE_URL"), User: os.Getenv("TXGATE_USER"), Password: os.Getenv("TXGATE_PASSWORD"),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	item := os.Args[1]
	err = c.Batch(ctx, client.Put("orders", client.Text(item)), client.Put("stock", client.Text("-1 "+item)))
	if errors.Is(err, client.ErrUnknownOutcome) {
		log.Fatal("the sale is in doubt: ", err)
	} else if err != nil {
		log.Fatal("not sold: ", err)
	}
	fmt.Println("sold")
}
