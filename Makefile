.PHONY: help build demo test test-vm test-gpu lab lab-ssh lab-down bench soak fuzz

# A newer Go is fetched when go.mod asks for one.
export GOTOOLCHAIN ?= auto

help: ## list these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-9s %s\n", $$1, $$2 }' Makefile

# The NVML probe is the only part that needs a C compiler. Its library's header is full of deprecations.
PROBE := $(shell [ "$$(uname)" = Linux ] && $(CC) -E -include dlfcn.h - </dev/null >/dev/null 2>&1 && echo nvml)
# See cmd/sagent/entry.go.
ENTRY = $(if $(filter amd64 arm64,$(shell go env GOARCH)),-E main.entry)

build: ## build bin/sagent, static, for Linux
ifeq ($(PROBE),nvml)
	CGO_ENABLED=1 CGO_CFLAGS='-O2 -w' CGO_LDFLAGS=-Wl,-z,lazy go build -trimpath -ldflags '-s -w' -o internal/gpu/nvml-probe ./cmd/nvml-probe
else
	@echo "Without a C compiler for Linux there is no NVML probe: GPUs will come from the driver's files."
endif
	CGO_ENABLED=0 GOOS=linux go build -trimpath -ldflags '-s -w $(ENTRY)' -tags '$(PROBE)' -o bin/sagent ./cmd/sagent

demo: bin/lab ## watch a user log in and run a job on real Slurm
	@bin/lab demo

test: bin/lab ## run the unit, chart and end-to-end tests
	@bin/lab test

.PHONY: helm-validate test-kube test-race
helm-validate: ## lint and render the chart with Helm, and test each of its features
	CGO_ENABLED=0 go test -tags helm -count=1 ./packaging/helm

test-kube: ## install and upgrade the chart; needs kube-apiserver, etcd and kubectl
	CGO_ENABLED=0 go test -tags helm,kube -count=1 -run '^TestKube' ./packaging/helm

test-race: ## run the unit tests under the race detector
	CGO_CFLAGS='-O2 -w' go test -race ./...

test-vm: bin/lab ## try each finding and its fix on an emulated two-socket machine
	@bin/lab test-vm

test-gpu: build ## compare task-info with nvidia-smi, on a machine with a GPU
	go test -tags gpu -count=1 -v ./e2e/gpu

lab: bin/lab ## start the demo's cluster and leave it up
	@bin/lab up

lab-ssh: bin/lab ## log in to that cluster
	@bin/lab ssh

lab-down: bin/lab ## remove the lab's containers, networks, images and files
	@bin/lab down

bench: bin/lab ## measure each command beside its peers
	@bin/lab bench

soak: bin/lab ## cause 500 faults while users work; ARGS='-seed 7 -faults 100' replays or does less
	@bin/lab soak $(ARGS)

fuzz: bin/lab ## fuzz each parser for 10 minutes; ARGS='-time 1m -only keys' does less
	@bin/lab fuzz $(ARGS)

.PHONY: bin/lab
bin/lab:
	@CGO_ENABLED=0 go build -o $@ ./e2e/cmd/lab
