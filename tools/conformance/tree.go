package conformance

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

type shape uint8

const (
	leaf shape = iota
	record
	list
)

// node is a masked message, or a part of one.
type node struct {
	// name is a field's name, or what identifies an element in its list.
	name  string
	shape shape
	// value is what a leaf is compared by, and remark is shown beside it.
	value, remark string
	children      []*node
}

func (n *node) child(name string) *node {
	for _, c := range n.children {
		if c.name == name {
			return c
		}
	}
	return nil
}

// String puts the node on one line, without remarks.
func (n *node) String() string {
	if n == nil {
		return "absent"
	}
	if n.shape == leaf {
		return n.value
	}
	parts := make([]string, len(n.children))
	for i, c := range n.children {
		if parts[i] = c.String(); n.shape == record {
			parts[i] = c.name + ":" + parts[i]
		}
	}
	if n.shape == list {
		return "[" + strings.Join(parts, " ") + "]"
	}
	return "{" + strings.Join(parts, " ") + "}"
}

// display gives each element of a list of records its own line.
func (n *node) display(indent string) string {
	switch {
	case n.shape == leaf && n.remark != "":
		return n.value + "(" + n.remark + ")"
	case n.shape == leaf, n.shape == list && (len(n.children) == 0 || n.children[0].shape == leaf):
		return n.String()
	}
	var parts []string
	for _, c := range n.children {
		if n.shape == list {
			parts = append(parts, "\n"+indent+"  "+c.display(indent+"  "))
		} else {
			parts = append(parts, c.name+":"+c.display(indent))
		}
	}
	if n.shape == list {
		return "[" + strings.Join(parts, "") + "]"
	}
	return "{" + strings.Join(parts, " ") + "}"
}

// identifyingFields tell the elements of a list apart. The first that is set counts.
var identifyingFields = []string{
	"Partition", "Topic", "TopicID", "Group", "ResourceName", "Name", "Key", "TransactionalID",
	"MemberID", "FirstOffset", "ProducerID", "ApiKey", "RelativeOffset", "ReplicaID", "User", "Type",
}

func (n *node) identity() string {
	if n.shape == leaf {
		return n.value
	}
	for _, field := range identifyingFields {
		if c := n.child(field); c != nil && c.value != `""` && c.value != null && c.value != zeroID {
			return strings.Trim(c.value, `"`)
		}
	}
	return ""
}

// sortElements names a list's elements by their identity and sorts them.
func (n *node) sortElements() {
	slices.SortFunc(n.children, func(a, b *node) int {
		if order := cmp.Compare(a.identity(), b.identity()); order != 0 {
			return order
		}
		return cmp.Compare(a.String(), b.String())
	})
	mentions := map[string]int{}
	for _, c := range n.children {
		c.name = c.identity()
		if mentions[c.name]++; mentions[c.name] > 1 {
			c.name += fmt.Sprintf(" again %d", mentions[c.name]-1)
		}
	}
}

// mismatches returns a line for each place where the trees differ:
//
//	Produce.Topics[a].Partitions[0].BaseOffset: Penstock 3, Kafka 4
func mismatches(path string, penstock, kafka *node) []string {
	if penstock == nil || kafka == nil || penstock.shape != kafka.shape || penstock.shape == leaf {
		if penstock.String() == kafka.String() {
			return nil
		}
		return []string{fmt.Sprintf("%s: Penstock %s, Kafka %s", path, penstock, kafka)}
	}
	var lines []string
	seen := map[string]bool{}
	for _, c := range slices.Concat(penstock.children, kafka.children) {
		if seen[c.name] || c.name == "ErrorMessage" && messageIsHarmless(penstock, kafka) {
			continue
		}
		seen[c.name] = true
		below := path + "." + c.name
		if penstock.shape == list {
			below = path + "[" + c.name + "]"
		}
		lines = append(lines, mismatches(below, penstock.child(c.name), kafka.child(c.name))...)
	}
	return lines
}

// messageIsHarmless allows Penstock to explain an error that Kafka does not,
// and to say nothing of a success. Text beside a success fails some clients,
// and an error without Kafka's explanation leaves the user guessing.
func messageIsHarmless(penstock, kafka *node) bool {
	code := penstock.child("ErrorCode")
	if code == nil || code.String() != kafka.child("ErrorCode").String() {
		return code != nil // the codes are reported
	}
	return (code.value == "NONE") == (penstock.child("ErrorMessage").value == noText)
}
