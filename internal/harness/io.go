package harness

import "os"

// IO returns the --io that PENSTOCK_TEST_IO asks for in every broker under test, or "" for the default.
func IO() string { return os.Getenv("PENSTOCK_TEST_IO") }
