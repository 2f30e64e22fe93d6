package txn

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// stepPattern matches a command and the indented lines under it.
var stepPattern = regexp.MustCompile(`(?m)^([a-z].*)\n((?:  .*\n)*)`)

func TestScenarios(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("no scenarios")
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, scenario := range strings.Split("\n"+string(content), "\n== ")[1:] {
			name, script, _ := strings.Cut(scenario, "\n")
			t.Run(name, func(t *testing.T) {
				r := newRig(t)
				for i, step := range stepPattern.FindAllStringSubmatch(script+"\n", -1) {
					if got := r.do(strings.Fields(step[1])); got != step[2] {
						t.Fatalf("step %d: %s\ngot:\n%swant:\n%s", i+1, step[1], got, step[2])
					}
				}
				r.restart()
			})
		}
	}
}

func (p Producer) String() string { return fmt.Sprintf("%d/%d", p.ID, p.Epoch) }

// command is the words of a line, sorted by their form.
type command struct {
	id         string
	producer   Producer
	partitions []TopicPartition
	duration   time.Duration
	number     int64
	bumps      bool
}

func parseCommand(words []string) command {
	c := command{id: "a", producer: NoProducer, duration: time.Minute, bumps: slices.Contains(words, "v2")}
	for _, word := range words {
		var index int32
		if duration, err := time.ParseDuration(word); err == nil {
			c.duration = duration
		} else if id, ok := strings.CutPrefix(word, "id="); ok {
			c.id = id
		} else if _, err := fmt.Sscanf(word, "t/%d", &index); err == nil {
			c.partitions = append(c.partitions, TopicPartition{"t", index})
		} else if strings.Contains(word, "/") {
			_, _ = fmt.Sscanf(word, "%d/%d", &c.producer.ID, &c.producer.Epoch)
		} else {
			_, _ = fmt.Sscan(word, &c.number)
		}
	}
	return c
}

// do returns what a command stores and answers, as indented lines.
func (r *rig) do(words []string) string {
	var out strings.Builder
	r.stored = func(id string, e *entry) {
		if e == nil {
			fmt.Fprintf(&out, "  forget %s\n", id)
			return
		}
		fmt.Fprintf(&out, "  store %s %s %s", id, e.State, e.Producer)
		for _, p := range e.Partitions {
			fmt.Fprintf(&out, " %s/%d", p.Topic, p.Partition)
		}
		out.WriteString("\n")
	}
	c := parseCommand(words[1:])
	if event := r.request(words[0], c); event != nil {
		switch d := r.run(c.id, event); {
		case d.err != nil:
			fmt.Fprintf(&out, "  %s\n", errcode.Of(d.err))
		case words[0] == "add" || words[0] == "verify":
			out.WriteString("  ok\n")
		default:
			fmt.Fprintf(&out, "  ok %s\n", d.producer)
		}
		return out.String()
	}
	switch words[0] {
	case "markers":
		r.completeAll()
	case "wait":
		r.wait(c.duration)
	case "restart":
		r.restart()
	case "disk":
		r.diskFull = words[1] == "full"
	case "epoch":
		e := *r.m.entries[c.id]
		e.Producer.Epoch = int16(c.number)
		r.store(c.id, &e)
	case "memory":
		r.m.memory.limitBytes = c.number
	default:
		r.t.Fatalf("unknown command %q", words[0])
	}
	return out.String()
}

func (r *rig) request(name string, c command) func(*machine) decision {
	add := &AddRequest{ID: c.id, Producer: c.producer, Partitions: c.partitions, Bumps: c.bumps}
	switch name {
	case "init":
		return func(m *machine) decision {
			return m.initProducer(&InitRequest{c.id, int32(c.duration.Milliseconds()), c.producer})
		}
	case "add":
		return func(m *machine) decision { return m.add(add) }
	case "verify":
		return func(m *machine) decision {
			errs := make([]error, 1)
			if d := m.verify(add, errs); d.err != nil {
				return d
			}
			return refuse(errs[0])
		}
	case "commit", "abort":
		return func(m *machine) decision { return m.end(&EndRequest{c.id, c.producer, name == "commit", c.bumps}) }
	}
	return nil
}
