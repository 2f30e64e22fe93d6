package harness

import (
	"os"

	"github.com/penstock-broker/penstock/internal/uring"
)

// IO returns the --io that PENSTOCK_TEST_IO asks for in every broker under test,
// or "" for the default. "other" is the back end that auto does not prefer.
func IO() string {
	switch name := os.Getenv("PENSTOCK_TEST_IO"); {
	case name != "other":
		return name
	case uring.Preferred:
		return "epoll"
	default:
		return "uring"
	}
}
