# Builds and lints the programs that the tests here run. Each test asks for what it needs.

GO ?= go
GOLANGCI_LINT ?= golangci-lint
MAVEN = mvn --batch-mode --quiet
# A build this short never repays the optimising compiler.
export MAVEN_OPTS ?= -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1

.PHONY: goclients spring apache python node lint

goclients:
	CGO_ENABLED=0 $(GO) build -C goclients -o goclients .

spring: spring/target/app.jar
apache: apache/target/app.jar
python: python/.venv/installed
node: node/node_modules/.package-lock.json

lint: python node
	cd goclients && $(GO) vet ./... && $(GOLANGCI_LINT) run ./...
	$(MAVEN) checkstyle:check
	cd python && .venv/bin/ruff check --quiet && .venv/bin/ruff format --quiet --diff && .venv/bin/mypy
	cd node && node_modules/.bin/tsc

python/.venv/installed: python/requirements.txt
	python3 -m venv --clear python/.venv
	python/.venv/bin/pip install --quiet --only-binary :all: --requirement $<
	touch $@

node/node_modules/.package-lock.json: node/package-lock.json
	cd node && npm ci --ignore-scripts --loglevel error

.SECONDEXPANSION:
%/target/app.jar: %/pom.xml $$(shell find $$*/src -type f)
	$(RM) -r $*/target
	$(MAVEN) --file $< compile jar:jar
