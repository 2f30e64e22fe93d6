package metrics

import (
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/metrics/tally"
)

const (
	// maxOperations is above every Kafka API key and native opcode.
	maxOperations = 128
	// maxCodes is above every error code.
	maxCodes = 160
)

// Counters is one reactor's counts for one protocol. Each reactor has its own,
// so counting hardly ever contends, but any goroutine may count.
type Counters struct {
	Requests [maxOperations]atomic.Uint64 // by API key or opcode
	// Latency is from reading a request to queueing its answer, waits included.
	Latency       [maxOperations]tally.Histogram
	ProducedBytes atomic.Uint64
	SendfileBytes atomic.Uint64
	CopiedBytes   atomic.Uint64

	// errors is by operation and code. The place of code 0 holds UnknownServerError.
	errors [maxOperations][maxCodes]atomic.Uint64
}

// CountError counts one code in an answer, unless it is None.
func (c *Counters) CountError(operation int, code errcode.Code) {
	if code == errcode.None || uint(operation) >= maxOperations {
		return
	}
	if uint(code) >= maxCodes {
		code = 0
	}
	c.errors[operation][code].Add(1)
}

// CountErrorsIn counts every int16 field named ErrorCode or Code in an answer,
// at any depth. It uses reflection, so it is for control requests.
func (c *Counters) CountErrorsIn(operation int, answer any) {
	c.countErrorsIn(operation, reflect.ValueOf(answer))
}

func (c *Counters) countErrorsIn(operation int, v reflect.Value) {
	switch v.Kind() {
	case reflect.Int16:
		c.CountError(operation, errcode.Code(v.Int()))
	case reflect.Pointer:
		c.countErrorsIn(operation, v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			c.countErrorsIn(operation, v.Index(i))
		}
	case reflect.Struct:
		for _, i := range fieldsWithCodes(v.Type()) {
			c.countErrorsIn(operation, v.Field(i))
		}
	}
}

var codeFields sync.Map // by reflect.Type

// fieldsWithCodes returns the fields of a struct that are, or lead to, an error code.
func fieldsWithCodes(message reflect.Type) []int {
	known, _ := codeFields.Load(message)
	if fields, ok := known.([]int); ok {
		return fields
	}
	var fields []int
	for i := range message.NumField() {
		field := message.Field(i)
		inner := field.Type
		for inner.Kind() == reflect.Slice || inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		isCode := inner.Kind() == reflect.Int16 && (field.Name == "ErrorCode" || field.Name == "Code")
		if isCode || inner.Kind() == reflect.Struct && field.IsExported() && len(fieldsWithCodes(inner)) > 0 {
			fields = append(fields, i)
		}
	}
	codeFields.Store(message, fields)
	return fields
}
