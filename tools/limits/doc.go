// Package limits holds docs/limits.md against the code's constants and the built binary's refusals.
package limits
