// Publish dispatches a run by a signed command on toolcrib's topic. It imports nothing of toolcrib's.
//
//	go run ./docs/examples/publish KEY.jwk BROKER:PORT TOPIC AGENT PROMPT
package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/go-jose/go-jose/v4"
	"github.com/segmentio/kafka-go"
)

type envelope struct {
	ID   string   `json:"id"`
	Type string   `json:"type"`
	Data dispatch `json:"data"`
}

type dispatch struct {
	Agent  string `json:"agent"`
	Prompt string `json:"prompt"`
}

func main() {
	if len(os.Args) != 6 {
		log.Fatal("usage: publish KEY.jwk BROKER:PORT TOPIC AGENT PROMPT")
	}
	// Keep the id if you must send the command again: it is applied at most once.
	command := envelope{ID: rand.Text(), Type: "run.dispatch", Data: dispatch{Agent: os.Args[4], Prompt: os.Args[5]}}
	record, err := sign(os.Args[1], command)
	if err != nil {
		log.Fatal(err)
	}
	writer := kafka.Writer{Addr: kafka.TCP(os.Args[2]), Topic: os.Args[3], RequiredAcks: kafka.RequireAll, BatchSize: 1}
	if err := writer.WriteMessages(context.Background(), kafka.Message{Value: []byte(record)}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(command.ID) // its reply will carry this
}

func sign(keyFile string, command envelope) (string, error) {
	text, err := os.ReadFile(keyFile)
	if err != nil {
		return "", err
	}
	var key jose.JSONWebKey // its kid goes into the header
	if err := json.Unmarshal(text, &key); err != nil {
		return "", err
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: key}, nil)
	if err != nil {
		return "", err
	}
	payload, err := json.Marshal(command)
	if err != nil {
		return "", err
	}
	signed, err := signer.Sign(payload)
	if err != nil {
		return "", err
	}
	return signed.CompactSerialize()
}
