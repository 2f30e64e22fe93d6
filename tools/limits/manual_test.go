package limits

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

const root = "../.."

var (
	// A fixed value is written [2 MiB](../FILE "CONSTANT"), and a setting `NAME` (DEFAULT).
	fixedValue = regexp.MustCompile(`\[([\d,]+) ?(\w*)\]\(\.\./(\S+) "(\w+)"\)`)
	setting    = regexp.MustCompile("`([a-z.]+)` \\((\\d+)\\)")

	units    = map[string]int64{"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "s": int64(time.Second)}
	imported = map[string]int64{"MaxInt16": math.MaxInt16, "MaxInt32": math.MaxInt32, "Second": int64(time.Second), "Minute": int64(time.Minute)}
)

type row struct{ limit, pastIt string }

// manual returns the rows of the tables of limits, by their first cell.
func manual(t *testing.T) map[string]row {
	text, err := os.ReadFile(filepath.Join(root, "docs", "limits.md"))
	fixture.Must(t, "read the manual", err)
	rows := map[string]row{}
	for _, cells := range regexp.MustCompile(`(?m)^\| ([^|]+) \| ([^|]+) \| ([^|]+) \|$`).FindAllStringSubmatch(string(text), -1) {
		rows[cells[1]] = row{cells[2], cells[3]}
	}
	if len(rows) == 0 {
		t.Fatal("the manual has no table of limits")
	}
	return rows
}

func number(digits, unit string) int64 {
	value, _ := strconv.ParseInt(strings.ReplaceAll(digits, ",", ""), 10, 64)
	return value * units[unit]
}

func TestEveryNumberInTheManualIsTheCodes(t *testing.T) {
	defaults, err := config.Parse(nil)
	fixture.Must(t, "parse no settings", err)
	for what, r := range manual(t) {
		for _, m := range fixedValue.FindAllStringSubmatch(r.limit, -1) {
			if value, err := constantIn(filepath.Join(root, m[3]), m[4]); err != nil {
				t.Errorf("%s: %v", what, err)
			} else if want := number(m[1], m[2]); constant.Compare(value, token.NEQ, constant.MakeInt64(want)) {
				t.Errorf("%s: the manual says %d, and %s is %v", what, want, m[4], value)
			}
		}
		for _, m := range setting.FindAllStringSubmatch(r.limit, -1) {
			if described := defaults.Describe(m[1:2]); len(described) != 1 || described[0].Value == nil || *described[0].Value != m[2] {
				t.Errorf("%s: %s is no setting with the default %s", what, m[1], m[2])
			}
		}
		if rest := setting.ReplaceAllString(fixedValue.ReplaceAllString(r.limit, ""), ""); strings.ContainsAny(rest, "0123456789") {
			t.Errorf("%s: a number in %q is tied to no constant or setting", what, rest)
		}
	}
}

// constantIn reads the source, since most limits are not exported.
func constantIn(path, name string) (constant.Value, error) {
	siblings, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "*.go"))
	declared, here := declarations{}, false
	for _, sibling := range siblings {
		file, err := parser.ParseFile(token.NewFileSet(), sibling, nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		for _, decl := range file.Decls {
			if group, ok := decl.(*ast.GenDecl); ok && group.Tok == token.CONST && !strings.HasSuffix(sibling, "_test.go") {
				here = declared.add(group, name) && sibling == path || here
			}
		}
	}
	if value := declared.evaluate(declared[name]); here && value.Kind() != constant.Unknown {
		return value, nil
	}
	return nil, fmt.Errorf("%s has no constant %s that this test can work out", path, name)
}

type declarations map[string]ast.Expr

// add reports whether the group declares wanted.
func (d declarations) add(group *ast.GenDecl, wanted string) (found bool) {
	for _, spec := range group.Specs {
		values := spec.(*ast.ValueSpec)
		for i, value := range values.Values {
			d[values.Names[i].Name], found = value, found || values.Names[i].Name == wanted
		}
	}
	return found
}

func (d declarations) evaluate(expression ast.Expr) constant.Value {
	switch e := expression.(type) {
	case *ast.BasicLit:
		return constant.MakeFromLiteral(e.Value, e.Kind, 0)
	case *ast.Ident:
		return d.evaluate(d[e.Name])
	case *ast.SelectorExpr:
		if value, known := imported[e.Sel.Name]; known {
			return constant.MakeInt64(value)
		}
	case *ast.BinaryExpr:
		x, y := d.evaluate(e.X), d.evaluate(e.Y)
		if e.Op != token.SHL {
			return constant.BinaryOp(x, e.Op, y)
		}
		if bits, known := constant.Uint64Val(y); known {
			return constant.Shift(x, e.Op, uint(bits))
		}
	}
	return constant.MakeUnknown()
}
