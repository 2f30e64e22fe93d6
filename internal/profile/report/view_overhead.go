package report

import (
	"cmp"
	"fmt"
	"slices"
)

// overheadView is one operation under each protocol.
type overheadView struct {
	Operation string
	// Sides is Kafka and native. One that was not seen is zero.
	Sides [2]overheadSide
	count uint64
}

type overheadSide struct {
	Count                           string
	Decode, Encode, Work, TimeShare string
	Framing, Records, ByteShare     string
	TimePercent, BytePercent        float64
}

// overheadRow is one figure of both sides.
type overheadRow struct {
	Label string
	Cells [2]string
	// Percents is set where the figure is a share.
	Percents []float64
}

// Rows is the table of an operation.
func (o overheadView) Rows() []overheadRow {
	k, n := o.Sides[0], o.Sides[1]
	rows := []overheadRow{
		{"requests timed", [2]string{k.Count, n.Count}, nil},
		{"work, waits excluded", [2]string{k.Work, n.Work}, nil},
		{"decode", [2]string{k.Decode, n.Decode}, nil},
		{"encode", [2]string{k.Encode, n.Encode}, nil},
		{"their share of the work", [2]string{k.TimeShare, n.TimeShare}, []float64{k.TimePercent, n.TimePercent}},
		{"records", [2]string{k.Records, n.Records}, nil},
		{"framing", [2]string{k.Framing, n.Framing}, nil},
		{"its share of the bytes", [2]string{k.ByteShare, n.ByteShare}, []float64{k.BytePercent, n.BytePercent}},
	}
	for i := range rows {
		rows[i].Cells = [2]string{cmp.Or(rows[i].Cells[0], absent), cmp.Or(rows[i].Cells[1], absent)}
	}
	return rows
}

// compareProtocols shows the operations that carry records. The rest are in the JSON.
func (v *view) compareProtocols(r *Report) {
	carriesRecords := func(o Overhead) bool { return o.RecordBytes > 0 }
	for _, o := range r.Overhead {
		side := slices.Index([]string{Kafka, Native}, o.Protocol)
		if side < 0 || o.Count == 0 || !carriesRecords(o) && slices.ContainsFunc(r.Overhead, carriesRecords) {
			continue
		}
		if name := printable(o.Operation); len(v.Overhead) == 0 || v.Overhead[len(v.Overhead)-1].Operation != name {
			v.Overhead = append(v.Overhead, overheadView{Operation: name})
		}
		last := &v.Overhead[len(v.Overhead)-1]
		last.Sides[side] = v.overheadSide(o)
		last.count += o.Count
	}
	slices.SortStableFunc(v.Overhead, func(a, b overheadView) int { return cmp.Compare(b.count, a.count) })
	v.OverheadNote = fmt.Sprintf("Means for one request, less %s for each probe. They resolve %s.", v.mean.format(r.Method.ProbeCost), v.mean)
}

func (v *view) overheadSide(o Overhead) overheadSide {
	side := overheadSide{
		Count:  formatCount(o.Count),
		Decode: v.mean.format(o.Decode), Encode: v.mean.format(o.Encode), Work: v.mean.format(o.Work),
		TimeShare: v.mean.share(o.Decode+o.Encode, o.Work), TimePercent: percentOf(o.Decode+o.Encode, o.Work),
		Framing: formatBytes(o.FramingBytes), Records: formatBytes(o.RecordBytes),
	}
	if all := o.FramingBytes + o.RecordBytes; all > 0 {
		side.BytePercent = 100 * o.FramingBytes / all
		side.ByteShare = formatPercent(side.BytePercent, 1)
	}
	return side
}
