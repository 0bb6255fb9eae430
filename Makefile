# Every target installs what it needs under .deps/ first. CMake does the real work.

PRESET ?= release
PREFIX ?= /usr/local
TOOLCHAIN := .deps/toolchain
RUNTIME := .deps/runtime
TOOLS := .deps/tools
DEPLOY := .deps/deploy
STORES := .deps/stores
NODE := .deps/node

export PATH := $(CURDIR)/$(TOOLS)/bin:$(CURDIR)/$(TOOLCHAIN)/bin:$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)
CMAKE := $(TOOLCHAIN)/bin/cmake
PYTHON := $(TOOLS)/bin/python

.PHONY: build configure demo install package wheel test test-sanitizers test-models test-models-quick \
  test-python test-stores test-stores-quick test-deploy test-deploy-quick fuzz bench lint lint-quick format docs clean

build: configure
	$(CMAKE) --build --preset $(PRESET) --target programs

configure: $(TOOLCHAIN)/.ready $(RUNTIME)/.ready
	@$(CMAKE) --preset $(PRESET) $(CMAKE_OPTIONS) --log-level=WARNING >/dev/null

demo: build
	@$(if $(MODEL),,$(CMAKE) --build --preset $(PRESET) --target demo-model)
	@tools/demo "$$MODEL"

# COMPONENT=runtime leaves out the client library and its headers.
install: build
	$(CMAKE) --install build --strip --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))" \
	  $(addprefix --component ,$(COMPONENT))

package: build
	$(TOOLCHAIN)/bin/cpack --config build/CPackConfig.cmake -B build

# The wheel with the programs goes into build/, and the one without into build/pure/.
wheel: build $(TOOLS)/.ready
	rm -f build/onnxmill-*.whl build/pure/onnxmill-*.whl
	$(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir build ./
	$(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir build/pure client/python/

test: configure
	$(CMAKE) --build --preset $(PRESET)
	$(TOOLCHAIN)/bin/ctest --preset $(PRESET)

test-sanitizers:
	$(MAKE) test PRESET=asan
	$(MAKE) test PRESET=tsan

test-models: wheel
	$(PYTHON) -m pytest tests/models

# Without the models that take PyTorch to export.
test-models-quick: build $(TOOLS)/.ready
	$(PYTHON) -m pytest tests/models -m 'not exports'

test-python: wheel
	$(PYTHON) -m pytest tests/client tests/tools

test-stores: wheel $(STORES)/.ready
	$(PYTHON) -m pytest tests/stores

# Without the examples for Argo, Airflow and MLflow.
test-stores-quick: wheel $(STORES)/.ready
	$(PYTHON) -m pytest tests/stores -m 'not orchestrators'

# Needs root, cgroup v1, and Debian's buildah, podman, runc and debootstrap. The quick part needs none of them.
test-deploy: wheel $(DEPLOY)/.ready $(STORES)/.ready $(NODE)/.ready
	$(PYTHON) -m pytest tests/deploy

test-deploy-quick: wheel $(TOOLS)/.ready $(DEPLOY)/.ready
	$(PYTHON) -m pytest tests/deploy -m 'not root'

fuzz: $(TOOLCHAIN)/.ready $(RUNTIME)/.ready $(TOOLS)/.ready
	tools/fuzz $(SECONDS_EACH)

bench: wheel $(STORES)/.ready
	$(CMAKE) --build --preset release --target programs benchmarks
	build/tests/kernel-bench
	$(PYTHON) -m tests.bench $(BENCH)

# clang-tidy takes the files that changed and those that include them; with ALL=1, every file.
lint: lint-quick $(RUNTIME)/.ready
	tools/lint tidy

lint-quick: $(TOOLCHAIN)/.ready $(TOOLS)/.ready
	tools/lint quick

format: $(TOOLS)/.ready
	tools/lint fix

docs: build
	build/bin/onnxmill passes --markdown >docs/passes.md

clean:
	rm -rf build

$(TOOLCHAIN)/.ready: environment.yml
	@tools/create-environment $< $(TOOLCHAIN)
	@touch $@

$(RUNTIME)/.ready: engine/runtime/requirements.txt | $(TOOLCHAIN)/.ready
	rm -rf $(RUNTIME)
	$(TOOLCHAIN)/bin/python -m pip install --quiet --root-user-action=ignore --no-deps --no-compile \
	  --require-hashes --target $(RUNTIME) --requirement $<
	@touch $@

$(TOOLS)/.ready: tools/environment.yml tools/requirements.txt
	@tools/create-environment $< $(TOOLS)
	$(PYTHON) -m pip install --quiet --root-user-action=ignore --requirement tools/requirements.txt
	@touch $@

$(STORES)/.ready: tests/stores/environment.yml
	@tools/create-environment $< $(STORES)
	@touch $@

$(DEPLOY)/.ready: tests/deploy/environment.yml
	@tools/create-environment $< $(DEPLOY)
	@touch $@

# Unpacked and not installed, so that no service starts on this machine.
$(NODE)/.ready: tests/deploy/node-packages.txt
	rm -rf $(NODE) && mkdir -p $(NODE)
	cd $(NODE) && apt-get -qq download $$(grep -v '^#' $(CURDIR)/$<) && \
	  for package in *.deb; do dpkg --extract $$package . && rm $$package; done
	@touch $@
