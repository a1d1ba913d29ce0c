# build    bin/kbroker, bin/kcontroller and bin/kctl
# run      a local cluster on localhost:9092; Ctrl-C stops it
# test     every test that needs only Go
# race     the same under the race detector (needs gcc)
# lint     go vet and golangci-lint
# interop  kcat, sarama and Apache Kafka's clients and tools against Kontiki (needs kcat, Maven and Java 17 or later)
# bench    the race against Apache Kafka (needs Maven and Java); flags go in BENCH, as in BENCH=-help
# clean    removes what was built, but not the data of `make run`

GO ?= go

# The linter is installed by version, so that its dependencies stay out of go.mod.
LINTER_VERSION := v2.15.0
LINTER_DIR := $(CURDIR)/.cache/golangci-lint-$(LINTER_VERSION)

# A program of the interop tests. It is a module of its own, which ./... does not reach.
SARAMA := test/interop/sarama

.PHONY: build run test race lint interop bench clean

build:
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/ ./cmd/...

run: build
	@exec bin/kctl dev

test:
	$(GO) test ./...

race:
	CGO_ENABLED=1 $(GO) test -race -timeout 20m ./...

lint:
	$(GO) vet -tags interop ./...
	test -x "$(LINTER_DIR)/golangci-lint" || GOBIN="$(LINTER_DIR)" \
		$(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)
	"$(LINTER_DIR)/golangci-lint" run --allow-serial-runners --build-tags interop ./...
	cd $(SARAMA) && "$(LINTER_DIR)/golangci-lint" run --allow-serial-runners ./...

# Go's test cache cannot see the outside programs that these tests run.
interop:
	$(GO) test -tags interop -count=1 -timeout 20m -p 1 ./test/interop ./test/differential

bench: build
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/bench ./bench
	@exec bin/bench $(BENCH)

clean:
	rm -rf bin .cache
