package metrics

import (
	"strconv"
	"time"

	"github.com/penstock-broker/penstock/internal/metrics/tally"
)

// stallTime is one of tally.Bounds.
const stallTime = 10 * time.Millisecond

var (
	connections  = gauge("connections", "Open client connections.")
	reactorBusy  = counter("reactor_busy_seconds_total", "Time that a reactor spent on events, on the CPU or not.", "reactor")
	reactorStall = counter("reactor_stalls_total", "Turns that took over 10 ms. A turn is one event, during which the reactor's other connections wait.", "reactor")
	currentTurn  = gauge("reactor_current_turn_seconds", "How long the turn under way has lasted.", "reactor")
	turnDuration = histogram("reactor_turn_duration_seconds", "Length of the turns of all reactors.")

	budgetUsed      = gauge("budget_used_bytes", "Memory charged to a budget.", "budget")
	budgetLimit     = gauge("budget_limit_bytes", "Size of a budget.", "budget")
	budgetExhausted = gauge("budget_exhausted", "1 while clients are held back or refused for want of a budget.", "budget")
)

func (c *collector) collectReactors(out scrape) {
	out.count(connections, c.Connections())
	var all tally.Snapshot
	for i, loop := range c.Loops {
		var turns tally.Snapshot
		turns.Add(&loop.Turns)
		all.Add(&loop.Turns)
		reactor := strconv.Itoa(i)
		out.value(reactorBusy, turns.SumSeconds, reactor)
		out.value(reactorStall, float64(turns.Above(stallTime)), reactor)
		out.value(currentTurn, loop.Running().Seconds(), reactor)
	}
	out.histogram(turnDuration, &all)

	for _, budget := range c.Budgets() {
		out.value(budgetUsed, float64(budget.UsedBytes), budget.Name)
		out.value(budgetLimit, float64(budget.LimitBytes), budget.Name)
		out.flag(budgetExhausted, budget.Exhausted, budget.Name)
	}
}
