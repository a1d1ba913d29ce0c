# build    bin/kbroker, bin/kcontroller and bin/kctl
# run      a local cluster on localhost:9092, with its console; Ctrl-C stops it
# test     every test that needs only Go
# race     the same under the race detector (needs gcc)
# sim      SEEDS simulated clusters, starting at seed FROM; SEED replays one with its trace
# lint     go vet and golangci-lint, tsc and ESLint for the console's script, Checkstyle for the Java (needs npm, Maven, gcc and librdkafka-dev)
# browser  the console in Chromium, against real nodes that die and return (needs chromium on PATH); SHOTS is a directory for screenshots
# interop  librdkafka, sarama and Apache Kafka's clients and tools against Kontiki (needs Maven, gcc, librdkafka-dev, kcat, a JDK, 17 or later, and an S3 server)
# long     the interop tests that take too long for .ci/run, franz-go's own among them
# chaos    real nodes and clients under faults for DURATION; SEED, FAULTS and OUT are optional, and other flags, such as --secured, go in CHAOS
# fuzz     every fuzz target, and then generated requests against live nodes, each for FUZZTIME
# mutants  breaks one safety rule at a time, and requires that the tests notice; MUTANTS picks some by a pattern
# bench    the race against Apache Kafka (needs Maven, Java and an S3 server), with plots in bin/plots; flags go in BENCH, as in BENCH=-help
# dist     tarballs, .deb and .rpm in dist/, for ARCHES; VERSION comes from git unless it is given
# packages builds those for this machine, installs them in a scratch root and runs them (needs Debian; see .ci/run)
# clean    removes what was built, but not the data of `make run`
#
# The S3 server is SeaweedFS: weed on PATH, or else micromamba, which installs it once from conda-forge in ~/.cache/kontiki.

GO ?= go

# Property tests get the same inputs at every run. RAPID_SEED=0 draws new ones.
export RAPID_SEED ?= 1

# The linter and the packager are installed by version, so that their dependencies stay out of go.mod.
LINTER_VERSION := v2.15.0
LINTER_DIR := $(CURDIR)/.cache/golangci-lint-$(LINTER_VERSION)
NFPM_VERSION := v2.47.0
NFPM := $(CURDIR)/.cache/nfpm-$(NFPM_VERSION)/nfpm
TYPESCRIPT_VERSION := 5.9.3
ESLINT_VERSION := 9.39.1
JS_TOOLS := $(CURDIR)/.cache/js-$(TYPESCRIPT_VERSION)-$(ESLINT_VERSION)

ARCHES ?= amd64 arm64
DIST ?= dist

# Programs of the interop tests, and the test in a browser. Each is a module of its own, which ./... does not reach.
SARAMA := test/interop/sarama
LIBRDKAFKA := test/interop/librdkafka
BROWSER_TEST := test/console

SEEDS ?= 100000
FROM ?= 0
# The simulator edits the runtime of this release, on which a seed runs alike everywhere.
SIM_GO := go1.26.8
SIM_DIR := $(CURDIR)/.cache/sim

.PHONY: build run test race sim sim-build lint lint-script browser interop long chaos fuzz mutants bench dist packages clean

build:
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/ ./cmd/...

run: build
	@exec bin/kctl dev

test: sim-build
	$(GO) test ./...
	"$(SIM_DIR)/sim.test" -seeds 300

# The sweeps run one operation at a time, and would take minutes here.
race:
	CGO_ENABLED=1 $(GO) test -race -timeout 20m -skip 'Sweep$$' ./...

# Go refuses to overlay a toolchain that it has downloaded, unless it is reached by another path.
sim-build:
	mkdir -p "$(SIM_DIR)" && ln -sfn "$$(GOTOOLCHAIN=$(SIM_GO) $(GO) env GOROOT)" "$(SIM_DIR)/goroot"
	$(GO) run ./test/sim/overlay "$(SIM_DIR)/goroot" "$(SIM_DIR)"
	GOROOT="$(SIM_DIR)/goroot" GOTOOLCHAIN=local CGO_ENABLED=0 "$(SIM_DIR)/goroot/bin/go" test -c -vet=off -trimpath \
		-tags sim -overlay "$(SIM_DIR)/overlay.json" -o "$(SIM_DIR)/sim.test" ./test/sim

sim: sim-build
	"$(SIM_DIR)/sim.test" -test.v $(if $(SEED),-seed $(SEED),-from $(FROM) -seeds $(SEEDS)) $(SIM)
ifndef SEED
	$(GO) test ./logstore -timeout 0 -run 'Sweep$$' -sweep.from 1 -sweep.seeds $$(($(SEEDS) / 2000))
	$(GO) test ./quorum/internal/decide ./internal/group ./internal/txn -timeout 0 \
		-run 'SurviveRandomFailures|NoPartitionEverHasTwoOwners|NoTransactionHangs' -simulations $$(($(SEEDS) / 100 + 60))
endif

lint: lint-script
	$(GO) vet -tags interop,long,packages,sim ./...
	test -x "$(LINTER_DIR)/golangci-lint" || GOBIN="$(LINTER_DIR)" \
		$(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)
	"$(LINTER_DIR)/golangci-lint" run --allow-serial-runners --build-tags interop,long,packages,sim ./...
	cd $(SARAMA) && "$(LINTER_DIR)/golangci-lint" run --allow-serial-runners ./...
	cd $(LIBRDKAFKA) && CGO_ENABLED=1 "$(LINTER_DIR)/golangci-lint" run --allow-serial-runners ./...
	cd $(BROWSER_TEST) && "$(LINTER_DIR)/golangci-lint" run --allow-serial-runners ./...
	mvn --batch-mode --quiet --file test/interop/java checkstyle:check

lint-script:
	test -x "$(JS_TOOLS)/node_modules/.bin/eslint" || npm install --prefix "$(JS_TOOLS)" --no-package-lock --ignore-scripts --no-audit --no-fund \
		typescript@$(TYPESCRIPT_VERSION) eslint@$(ESLINT_VERSION) @eslint/js@$(ESLINT_VERSION)
	"$(JS_TOOLS)/node_modules/.bin/tsc" --noEmit --allowJs --checkJs --strict --target es2024 --moduleDetection force internal/console/web/console.js
	NODE_PATH="$(JS_TOOLS)/node_modules" "$(JS_TOOLS)/node_modules/.bin/eslint" --max-warnings 0 --config internal/console/eslint.config.cjs internal/console/web

browser:
	$(GO) -C $(BROWSER_TEST) test -count=1 . $(if $(SHOTS),-shots "$(abspath $(SHOTS))")

# Go's test cache cannot see the outside programs that these tests run.
interop:
	$(GO) test -tags interop -count=1 -timeout 20m -p 1 ./test/interop ./test/differential

long:
	$(GO) test -tags interop,long -count=1 -timeout 40m -run '^TestLong' ./test/interop

DURATION ?= 3m
OUT ?= .cache/chaos/run

chaos:
	CGO_ENABLED=0 $(GO) build -trimpath -o .cache/chaos/bin/ ./cmd/... ./test/chaos ./test/chaos/internal/broker
	@exec .cache/chaos/bin/chaos --duration=$(DURATION) --seed=$(or $(SEED),0) --faults=$(FAULTS) --out="$(OUT)" $(CHAOS)

FUZZTIME ?= 5m

fuzz:
	$(GO) test -tags long -count=1 -timeout 0 -v ./test/fuzz -duration $(FUZZTIME) -seed $$(date +%s)

mutants:
	$(GO) test -tags long -count=1 -timeout 0 -v -run '/$(MUTANTS)' ./test/mutants

bench: build
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/bench ./bench
	@exec bin/bench $(BENCH)

dist: build
	test -x "$(NFPM)" || GOBIN="$$(dirname "$(NFPM)")" CGO_ENABLED=0 \
		$(GO) install -trimpath github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)
	GO="$(GO)" NFPM="$(NFPM)" KCTL=bin/kctl VERSION="$(VERSION)" deploy/package/build.sh "$(DIST)" $(ARCHES)

packages:
	$(MAKE) dist DIST=.cache/packages ARCHES="$$($(GO) env GOHOSTARCH)" VERSION=1.2.3-rc.1
	$(GO) test -tags packages -count=1 ./test/packages

clean:
	rm -rf bin dist .cache
