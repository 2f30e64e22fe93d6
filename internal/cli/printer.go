package cli

import (
	"strings"

	"github.com/penstock-broker/penstock/internal/cli/remote"
)

// recordPrinter writes records one on each line.
type recordPrinter struct {
	out       *output
	json      bool
	separator []byte // between key and value; empty for no key
	// terminal has control characters escaped. A pipe or file gets the exact bytes.
	terminal bool
}

// print returns once the records have been written out.
func (p *recordPrinter) print(records []remote.Record) error {
	for i := range records {
		r := &records[i]
		if p.json {
			j := toJSON(&r.Record)
			j.Topic, j.Partition = r.Partition.Topic, &r.Partition.Index
			if err := p.out.json(j); err != nil {
				return err
			}
			continue
		}
		if len(p.separator) > 0 {
			p.write(r.Key)
			_, _ = p.out.Write(p.separator)
		}
		p.write(r.Value)
		_ = p.out.WriteByte('\n')
	}
	return p.out.Flush()
}

func (p *recordPrinter) write(data []byte) {
	if !p.terminal {
		_, _ = p.out.Write(data)
		return
	}
	fields := strings.Split(string(data), "\t")
	for i := range fields {
		fields[i] = printable(fields[i])
	}
	_, _ = p.out.WriteString(strings.Join(fields, "\t"))
}
