package report

import (
	_ "embed" // for the page and its style
	"html/template"
	"io"
	"strconv"
	"sync"
)

var (
	//go:embed report.html
	pageSource string
	//go:embed report.css
	pageStyle string
)

// page is parsed on first use, which a broker never gets to.
var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("report").Funcs(template.FuncMap{
		"style": func() template.CSS { return template.CSS(pageStyle) },
		"place": func(percent float64) string { return strconv.FormatFloat(percent, 'f', 2, 64) },
	}).Parse(pageSource))
})

// WriteHTML writes the report as one page that runs no script and loads nothing.
func WriteHTML(w io.Writer, r *Report) error { return page().Execute(w, newView(r)) }
