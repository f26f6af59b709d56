// Package helm holds the chart, in sagent/, and its tests, which run real Helm.
// Those with the build tag helm only render. Those that also need the tag kube
// start etcd and kube-apiserver from the PATH, on loopback.
package helm
