# Every target sets up what it needs. CUDA=OFF builds without the GPU back ends.
PYTHON ?= python3
CUDA ?= AUTO
# The GPUs of this machine, or Hopper if it has none.
CUDA_ARCHITECTURES ?= $(shell nvidia-smi -L >/dev/null 2>&1 && echo native || echo 90-real)
VENV ?= .venv
BUILD ?= build/dev
CLANG_FORMAT ?= clang-format-22
CLANG_TIDY ?= clang-tidy-22
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
LAUNCHER := $(shell command -v ccache)
SETTINGS := --no-build-isolation -Cbuild-dir=$(BUILD) $(addprefix -Ccmake.define.,MOTES_DEVELOP=ON MOTES_CUDA=$(CUDA) \
  CMAKE_CUDA_ARCHITECTURES='$(CUDA_ARCHITECTURES)' CMAKE_EXPORT_COMPILE_COMMANDS=ON \
  CMAKE_CXX_COMPILER_LAUNCHER=$(LAUNCHER) CMAKE_CUDA_COMPILER_LAUNCHER=$(LAUNCHER))
NATIVE_SOURCES := $(shell find include src python tests examples benchmarks -name '*.[ch]pp' -o -name '*.cu' -o -name '*.cuh')

.PHONY: demo build test test-install test-emulated test-sanitized test-long lint format bench gpu-bundle fill-bundle clean

demo: build
	$(BIN)/motes demo

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade 'pip>=25.1'

$(VENV)/.group-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --group $*
	touch $@

build: $(VENV)/.group-build
	$(BIN)/pip install --quiet --editable . $(SETTINGS) -Cbuild.targets=_motes

# Add torch to test that interface too. It is a download of several gigabytes.
TEST_GROUPS ?= test
test: build $(addprefix $(VENV)/.group-,$(TEST_GROUPS))
	cmake --build $(BUILD)
	ctest --test-dir $(BUILD) --output-on-failure --parallel $(JOBS)
	$(BIN)/pytest

test-install: build
	rm -rf build/wheel
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir build/wheel . $(SETTINGS) -Cbuild.targets=_motes
	bash tools/test_install.sh $(BUILD) build/wheel/*.whl $(BIN)/python

# The C++ tests alone, built for the CPU with other settings.
VARIANT_address := -DCMAKE_CXX_FLAGS='-w -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS' \
  -DCMAKE_CXX_FLAGS_RELEASE=-O1
VARIANT_thread := -DCMAKE_CXX_FLAGS='-w -g1 -fsanitize=thread' -DCMAKE_CXX_FLAGS_RELEASE=-O1
AARCH64_CXX ?= aarch64-linux-gnu-g++
AARCH64_ROOT ?= /usr/aarch64-linux-gnu
VARIANT_aarch64 := -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=$(AARCH64_CXX) \
  -DCMAKE_C_COMPILER=$(AARCH64_CXX:g++=gcc) -DCMAKE_EXE_LINKER_FLAGS='-static-libstdc++ -static-libgcc' \
  -DCMAKE_DISABLE_FIND_PACKAGE_GTest=ON \
  $(addprefix -DFETCHCONTENT_SOURCE_DIR_GOOGLETEST=,$(wildcard /usr/src/googletest))
variant-%: $(VENV)/.group-build
	cmake -S . -B build/$* -G Ninja --log-level=WARNING -DMOTES_DEVELOP=ON -DMOTES_CUDA=OFF \
	  -DCMAKE_CXX_COMPILER_LAUNCHER=$(LAUNCHER) $(VARIANT_$*)
	cmake --build build/$* --target motes_tests

# A CPU without AVX, and AArch64. It needs qemu-user, and a cross GCC 15 or later.
test-emulated: export MOTES_TEST_SCALE ?= 0.05
test-emulated: build variant-aarch64
	cmake --build $(BUILD) --target motes_tests
	qemu-x86_64 -cpu Nehalem $(BUILD)/bin/motes_tests --gtest_brief=1 --gtest_filter='*/baseline'
	qemu-aarch64 -L $(AARCH64_ROOT) build/aarch64/bin/motes_tests --gtest_brief=1 --gtest_filter='-*/avx*:*/cuda'

test-sanitized: export MOTES_TEST_SCALE ?= 0.2
test-sanitized: export ASAN_OPTIONS = allocator_may_return_null=1
test-sanitized: export TSAN_OPTIONS = allocator_may_return_null=1 halt_on_error=1
test-sanitized: variant-address variant-thread
	for variant in address thread; do \
	  ctest --test-dir build/$$variant --output-on-failure --parallel $(JOBS) -R motes_tests || exit; done

# About 90 minutes of two cores. BACKEND may also be baseline, avx512 or cuda.
BACKEND ?= avx2
CASES ?= 100000
test-long: build
	cmake --build $(BUILD) --target motes_tests
	bash tools/long_run.sh $(BUILD)/bin/motes_tests $(BACKEND) $(CASES) $(JOBS)

lint: build $(VENV)/.group-lint
	$(CLANG_FORMAT) --dry-run --Werror $(NATIVE_SOURCES)
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/python tools/tidy.py $(CLANG_TIDY) $(BUILD) $(JOBS)

format: $(VENV)/.group-lint
	$(CLANG_FORMAT) -i $(NATIVE_SOURCES)
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .

# Some peers install modules of the same name, so each has a folder of its own.
PEERS := $(addprefix build/peers/,lap lapx lapjv torch-linear-assignment)
build/peers/%: | $(BIN)/python
	$(BIN)/pip install --quiet --no-deps --target $@ $*

# make bench ROWS=assign, or ROWS=neighbors/cpu/uniform_1m, or ROWS='*/gpu/*'
bench: build $(VENV)/.group-bench $(PEERS)
	cmake --build $(BUILD) --target motes_bench
	set -f; MOTES_BENCH=$(BUILD)/bin/motes_bench $(BIN)/python -m benchmarks $(ROWS)

# A folder that tests and times motes on a GPU host with no network. Its abi3 wheel needs Python 3.12.
BUNDLE := build/gpu-bundle
BUNDLE_PYTHON ?= python3.12
gpu-bundle:
	$(MAKE) fill-bundle PYTHON=$(BUNDLE_PYTHON) VENV=build/bundle-venv BUILD=build/bundle-objects CUDA=ON

fill-bundle: $(VENV)/.group-build
	rm -rf $(BUNDLE) && mkdir -p $(BUNDLE)/bin $(BUNDLE)/tests
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir $(BUNDLE) . $(SETTINGS) -Ccmake.define.MOTES_PORTABLE=ON
	for program in motes_tests motes_bench example_sph_density; do \
	  strip -o $(BUNDLE)/bin/$$program $(BUILD)/bin/$$program || exit; done
	cp -r tests/python $(BUNDLE)/tests/
	cp -r benchmarks examples docs README.md $(BUNDLE)/
	cp tools/run_gpu_bundle.sh $(BUNDLE)/run.sh
	cp tools/long_run.sh $(BUNDLE)/
	for peer in $(notdir $(PEERS)); do $(BIN)/pip install --quiet --no-deps --no-compile --target $(BUNDLE)/peers/$$peer $$peer || exit; done
	$(BIN)/pip install --quiet --no-deps --no-compile --target $(BUNDLE)/site vesin pykdtree matscipy ase trackpy looseversion
	$(BIN)/pip install --quiet --no-compile --target $(BUNDLE)/site distributed

clean:
	rm -rf build dist $(VENV)
