package etcd_test

import (
	"context"
	"log"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lock/lock/etcd"
)

func ExampleNew() {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{"localhost:2379"}})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	locker := etcd.New(client)
	defer locker.Close()

	// This also excludes "etcdctl lock lock/send_report".
	err = locker.Mutex("send_report", 30*time.Second).Do(context.Background(), func(context.Context) error {
		log.Print("sending the report")
		return nil
	})
	if err != nil {
		log.Print(err)
	}
}
