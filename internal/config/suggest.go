package config

import "strings"

const (
	// maxSuggestedEdits is how far a name may be from the one it is taken for.
	maxSuggestedEdits = 3
	// maxSuggestedBytes is longer than any setting's name. It bounds the work that a client can ask for.
	maxSuggestedBytes = 80
)

// suggestion returns "; did you mean X?" for the known name nearest to name, or nothing if none is near.
func suggestion(name string, tables ...table) string {
	if near := nearest(name, tables...); near != "" {
		return "; did you mean " + near + "?"
	}
	return ""
}

var dotted = strings.NewReplacer("_", ".", "-", ".")

func nearest(name string, tables ...table) string {
	if len(name) > maxSuggestedBytes {
		return ""
	}
	name = dotted.Replace(strings.ToLower(name))
	best, fewest := "", maxSuggestedEdits+1
	for _, t := range tables {
		for i := range t.all {
			known := t.all[i].name
			if max(len(known)-len(name), len(name)-len(known)) >= fewest {
				continue
			}
			if edits := editDistance(name, known); edits < fewest {
				best, fewest = known, edits
			}
		}
	}
	return best
}

// editDistance counts the bytes to insert, delete or replace to turn a into b.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal = row[j+1]
			row[j+1] = min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
