package harness

import (
	"os"

	"github.com/penstock-broker/penstock/internal/uring"
)

// IO returns the --io that PENSTOCK_TEST_IO asks for in every broker under test,
// or "" for the default. "other" is the back end that auto does not prefer.
func IO() string {
	if name := os.Getenv("PENSTOCK_TEST_IO"); name != "other" {
		return name
	}
	return OtherIO()
}

// OtherIO returns the back end that auto does not prefer.
func OtherIO() string {
	if uring.Preferred {
		return "epoll"
	}
	return "uring"
}
