// Package layers has only a test, which holds the import rules of docs/architecture.md.
package layers
