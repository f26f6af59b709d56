// Package kubespec has the rules of Kubernetes that both the chart's tests and
// the lab go by: what a network policy selects, and how the kubelet expands
// variables. It touches nothing.
package kubespec
