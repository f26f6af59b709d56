// Package version holds the product's version.
package version

// Version is the release that this tree builds.
const Version = "0.2.0"
