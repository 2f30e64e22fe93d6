//go:build nomarkers

package probe

// The benchmark measures what markers and request timing cost against this build.
const compiledIn = false
