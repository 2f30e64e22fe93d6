// Command goclients puts sarama and segmentio/kafka-go behind the command line
// that ../program_test.go describes, after a first argument that picks one. It
// is a module of its own so that the broker does not depend on them.
package main

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
)

type header struct{ name, value string }

type record struct {
	headers    []header
	key, value string
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "goclients:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) < 4 {
		return fmt.Errorf("unknown command %q", args)
	}
	library, command, addr, topic, rest := args[0], args[1], args[2], args[3], args[4:]
	records, err := readRecords()
	if err != nil {
		return err
	}
	switch {
	case command == "produce" && len(rest) == 1 && producers[library] != nil:
		return producers[library](addr, topic, rest[0], records)
	case command == "transact" && library == "sarama":
		return saramaTransact(addr, topic, records)
	case command == "consume" && len(rest) == 2 && consumers[library] != nil:
		count, err := strconv.Atoi(rest[1])
		if err != nil {
			return err
		}
		return consumers[library](addr, topic, rest[0], count)
	}
	return fmt.Errorf("unknown command %q", args)
}

var producers = map[string]func(addr, topic, codec string, records []record) error{
	"sarama":   saramaProduce,
	"kafka-go": kafkaGoProduce,
}

var consumers = map[string]func(addr, topic, group string, count int) error{
	"sarama":   saramaConsume,
	"kafka-go": kafkaGoConsume,
}

func readRecords() ([]record, error) {
	input, err := io.ReadAll(os.Stdin)
	var records []record
	for line := range strings.Lines(string(input)) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		if len(fields) != 3 {
			return nil, fmt.Errorf("%.100q is not a record", line)
		}
		r := record{key: fields[1], value: fields[2]}
		for pair := range strings.SplitSeq(fields[0], ",") {
			name, value, _ := strings.Cut(pair, ":")
			r.headers = append(r.headers, header{name, value})
		}
		records = append(records, r)
	}
	return records, err
}

func printRecord(partition int, offset int64, r record) {
	var pairs []string
	for _, h := range r.headers {
		pairs = append(pairs, h.name+":"+h.value)
	}
	fmt.Printf("Partition:%d\tOffset:%d\t%s\t%s\t%s\n", partition, offset, strings.Join(pairs, ","), r.key, r.value)
}
