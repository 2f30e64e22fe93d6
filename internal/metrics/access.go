package metrics

import "time"

var (
	authentications   = counter("authentications_total", "SASL exchanges that ended, and certificates or admin passwords that were refused.", "result")
	denials           = counter("denials_total", "Rights that a client asked for and did not have.")
	throttledTime     = counter("throttled_seconds_total", "Time for which quotas held connections or their pushes back.")
	certificateExpiry = gauge("certificate_expiry_timestamp_seconds", "When the first certificate of a port's chain expires.", "port")
)

// Access is what authentication, ACLs and quotas have done since the start.
type Access struct{ Logins, FailedLogins, Denials, ThrottledMillis uint64 }

func (c *collector) collectAccess(out scrape) {
	a := c.Access()
	out.value(authentications, float64(a.Logins), "success")
	out.value(authentications, float64(a.FailedLogins), "failure")
	out.value(denials, float64(a.Denials))
	out.value(throttledTime, (time.Duration(a.ThrottledMillis) * time.Millisecond).Seconds())
	for port, expiry := range c.Certificates() {
		out.value(certificateExpiry, float64(expiry.Unix()), port)
	}
}
