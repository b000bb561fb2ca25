// ADDRESS USER PASSWORD produce TOPIC COMPRESSION VALUE..., or ... consume TOPIC GROUP COUNT.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

var compressions = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func connect(options ...kgo.Opt) *kgo.Client {
	signIn := plain.Auth{User: os.Args[2], Pass: os.Args[3]}.AsMechanism()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(os.Args[1]), kgo.SASL(signIn))...)
	check(err)
	return client
}

func produce(topic, compression string, values []string) {
	client := connect(kgo.AllowAutoTopicCreation(), kgo.ProducerBatchCompression(compressions[compression]))
	defer client.Close()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: topic, Value: []byte(value)})
	}
	check(client.ProduceSync(context.Background(), records...).FirstErr())
}

func consume(topic, group string, left int) {
	client := connect(kgo.ConsumeTopics(topic), kgo.ConsumerGroup(group))
	defer client.Close()
	for left > 0 {
		fetches := client.PollRecords(context.Background(), left)
		check(fetches.Err())
		for _, record := range fetches.Records() {
			fmt.Println(record.Offset, string(record.Value))
			left--
		}
	}
	check(client.CommitUncommittedOffsets(context.Background()))
}

func main() {
	if os.Args[4] == "produce" {
		produce(os.Args[5], os.Args[6], os.Args[7:])
		return
	}
	count, err := strconv.Atoi(os.Args[7])
	check(err)
	consume(os.Args[5], os.Args[6], count)
}
