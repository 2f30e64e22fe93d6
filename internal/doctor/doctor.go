// Package doctor finds what would keep a broker from starting or serving well on
// this machine. It tries things where it can, and leaves no trace.
package doctor

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/penstock-broker/penstock/internal/startup"
)

// Status is how much a finding matters.
type Status string

const (
	// OK needs nothing done.
	OK Status = "ok"
	// Warning means that the broker runs, but slower, less safely or with less room than it should have.
	Warning Status = "warning"
	// Failure means that the broker will not start, or that clients will fail.
	Failure Status = "failure"
)

// Finding is one result of a check. Only one that is OK has no Fix.
type Finding struct {
	Check   string `json:"check"`
	Status  Status `json:"status"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

// Examine runs every check that the plan allows. The broker may be running or not.
func Examine(ctx context.Context, plan *startup.Plan) []Finding {
	return newExam(plan).run(ctx)
}

// exam is one run of the checks.
type exam struct {
	plan     *startup.Plan
	findings []Finding

	// These stand for the machine.
	root     string // above proc and sys
	resolver *net.Resolver
	patience time.Duration // with a name, a connection or a byte

	broker  *process // nil unless one has the data directory
	service *service // nil unless systemd's unit uses the same file
}

func newExam(plan *startup.Plan) *exam {
	return &exam{plan: plan, root: "/", resolver: net.DefaultResolver, patience: 3 * time.Second}
}

func (e *exam) run(ctx context.Context) []Finding {
	e.checkConfiguration()
	usable := len(e.plan.Faults) == 0
	if usable {
		e.broker, e.service = findBroker(e.plan.Options.DataDir), findService(ctx, e.plan.File)
		e.checkService()
	}
	e.checkKernel()
	e.checkLimits()
	if usable {
		e.checkStorage()
		e.checkPorts(ctx)
		e.checkCertificates()
	}
	return e.findings
}

func (e *exam) checkConfiguration() {
	const check = "configuration"
	for _, fault := range e.plan.Faults {
		e.fail(check, fault.String(), "correct it; the disk, the ports and the certificates are checked once that is done")
	}
	for _, notice := range e.plan.Notices {
		if !strings.HasPrefix(notice.String(), "no authentication") { // the check of exposure says how to fix that
			e.warn(check, notice.String(), "change or remove the setting, unless you mean this; 'penstock config check' shows where each comes from")
		}
	}
	if len(e.findings) == 0 && e.plan.File == "" {
		e.pass(check, "no file is read, since there is no --config")
	} else if len(e.findings) == 0 {
		e.pass(check, e.plan.File+" is valid")
	}
}

func (e *exam) pass(check, message string) {
	e.findings = append(e.findings, Finding{check, OK, message, ""})
}

func (e *exam) warn(check, message, fix string) {
	e.findings = append(e.findings, Finding{check, Warning, message, fix})
}

func (e *exam) fail(check, message, fix string) {
	e.findings = append(e.findings, Finding{check, Failure, message, fix})
}

func size(bytes uint64) string {
	if bytes < 1<<30 {
		return fmt.Sprintf("%d MiB", bytes>>20)
	}
	return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
}
