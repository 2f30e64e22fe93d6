//go:build !nomarkers

package probe

const compiledIn = true
