# Every target sets up what it needs. CUDA=OFF builds without the GPU back ends.
PYTHON ?= python3
CUDA ?= AUTO
CUDA_ARCHITECTURES ?= 90
VENV ?= .venv
BUILD ?= build/dev
CLANG_FORMAT ?= clang-format-22
CLANG_TIDY ?= clang-tidy-22
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
LAUNCHER := $(shell command -v ccache)
NATIVE_SOURCES := $(shell find include src python tests examples benchmarks -name '*.[ch]pp' -o -name '*.cu' -o -name '*.cuh')

.PHONY: demo build test lint format bench gpu-bundle clean

demo: build
	$(BIN)/motes demo

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade 'pip>=25.1'

$(VENV)/.group-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --group $*
	touch $@

build: $(VENV)/.group-build
	$(BIN)/pip install --quiet --no-build-isolation --editable . -Cbuild-dir=$(BUILD) \
	  -Ccmake.define.MOTES_DEVELOP=ON -Ccmake.define.MOTES_CUDA=$(CUDA) \
	  -Ccmake.define.CMAKE_CUDA_ARCHITECTURES='$(CUDA_ARCHITECTURES)' \
	  -Ccmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON -Cbuild.targets=_motes \
	  -Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER=$(LAUNCHER) -Ccmake.define.CMAKE_CUDA_COMPILER_LAUNCHER=$(LAUNCHER)

test: build $(VENV)/.group-test
	$(BIN)/cmake --build $(BUILD)
	$(BIN)/ctest --test-dir $(BUILD) --output-on-failure --parallel $(JOBS)
	$(BIN)/pytest

clean:
	rm -rf build dist $(VENV)
