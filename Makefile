# Every target installs what it needs under .deps/ first. CMake does the real work.

PRESET ?= release
TOOLCHAIN := .deps/toolchain
TOOLS := .deps/tools

export PATH := $(CURDIR)/$(TOOLCHAIN)/bin:$(CURDIR)/$(TOOLS)/bin:$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)
CMAKE := $(TOOLCHAIN)/bin/cmake
PYTHON := $(TOOLS)/bin/python

.PHONY: build configure demo test test-sanitizers test-models fuzz bench lint format docs clean

build: configure
	$(CMAKE) --build --preset $(PRESET) --target programs

configure: $(TOOLCHAIN)/.ready
	@$(CMAKE) --preset $(PRESET) --log-level=WARNING >/dev/null

demo: build
	@$(if $(MODEL),,$(CMAKE) --build --preset $(PRESET) --target demo-model)
	@tools/demo "$$MODEL"

test: configure
	$(CMAKE) --build --preset $(PRESET)
	$(TOOLCHAIN)/bin/ctest --preset $(PRESET)

test-sanitizers:
	$(MAKE) test PRESET=asan
	$(MAKE) test PRESET=tsan

test-models: build $(TOOLS)/.ready
	$(PYTHON) -m pytest tests/models

fuzz: $(TOOLCHAIN)/.ready $(TOOLS)/.ready
	tools/fuzz $(SECONDS_EACH)

bench: configure $(TOOLS)/.ready
	$(CMAKE) --build --preset release --target programs benchmarks
	build/tests/kernel-bench
	$(PYTHON) -m tests.bench $(BENCH)

lint: $(TOOLCHAIN)/.ready $(TOOLS)/.ready
	tools/lint

format: $(TOOLS)/.ready
	tools/lint --fix

docs: build
	build/bin/onnxmill passes --markdown >docs/passes.md

clean:
	rm -rf build

$(TOOLCHAIN)/.ready: environment.yml
	@tools/create-environment $< $(TOOLCHAIN)
	@touch $@

$(TOOLS)/.ready: tools/environment.yml tools/requirements.txt
	@tools/create-environment $< $(TOOLS)
	$(PYTHON) -m pip install --quiet --root-user-action=ignore --requirement tools/requirements.txt
	@touch $@
