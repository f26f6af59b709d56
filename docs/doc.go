// Package docs is the manual. It has no code, only a test of its links.
package docs
