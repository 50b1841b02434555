# Every target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
WITH_TOOLS = PATH="$(abspath $(BIN)):$$PATH"
SOURCES = setup.py $(shell find fastsel -name '*.pyx' -o -name '*.px[di]' -o -name '*.h')

.PHONY: demo test lint bench wheel test-wheel sanitize test-emulated gpu-check clean

demo: $(VENV)/built $(VENV)/has-demo
	$(BIN)/python examples/nearest_neighbours.py

test: $(VENV)/built $(VENV)/has-test
	$(BIN)/python -m pytest -q -n auto $(TESTS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(WITH_TOOLS) cython-lint $(filter %.pyx %.pxd %.pxi,$(SOURCES))
	$(BIN)/mypy

bench: $(VENV)/built $(VENV)/has-bench
	$(BIN)/python -m bench $(BENCH)

# The sdist, a wheel built from it, and that wheel with libgomp bundled, in wheelhouse/.
wheel: $(VENV)/has-wheel
	rm -rf dist wheelhouse
	$(BIN)/python -m build
	$(WITH_TOOLS) auditwheel repair dist/*.whl

test-wheel: wheel
	tools/check-wheel $(PYTHON) $(abspath wheelhouse)/*.whl

# The suite under AddressSanitizer and UBSan, on a copy of the package in build/sanitize.
# GCC 13 misaligns AVX-512 locals on the stack that it uses to detect use after return.
SANITIZE = -fsanitize=address,undefined -fno-sanitize-recover=all -g1
sanitize: $(VENV)/has-test
	CFLAGS="$(SANITIZE)" LDFLAGS="$(SANITIZE)" $(BIN)/python setup.py -q build -b build/sanitize --build-lib build/sanitize/site
	cd build/sanitize/site && PYTHONMALLOC=malloc \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:detect_stack_use_after_return=0 \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		PYTHONPATH=$$PWD $(abspath $(BIN))/python -m pytest -q -n auto --capture=sys -m "not unsanitized" $(TESTS) $(CURDIR)/tests

# Runs the CUDA kernels' logic on the CPU.
test-emulated: $(VENV)/built $(VENV)/has-test
	$(BIN)/python -m pytest -q -n auto --emulate-gpu -k "cuda and not every_length" $(TESTS)

# On a GPU host, which may be offline: uses $(PYTHON) as it is. docs/gpu.md lists what it must have.
gpu-check:
	$(PYTHON) setup.py -q build_ext --inplace
	OMP_NUM_THREADS=2 $(PYTHON) -m pytest -q -n auto --require-gpu
	for tool in memcheck racecheck; do \
		PYTHONPATH=.:$$PYTHONPATH compute-sanitizer --tool $$tool --error-exitcode 1 $(PYTHON) tools/run_every_kernel.py || exit; done
	$(PYTHON) -m bench --gpu

clean:
	rm -rf build dist wheelhouse $(VENV) fastsel.egg-info fastsel/*.so fastsel/*/*.so

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

.PRECIOUS: $(VENV)/has-%
$(VENV)/has-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/pip install -q --group $*
	touch $@

$(VENV)/built: $(SOURCES) $(VENV)/has-build
	$(BIN)/pip install -q --no-build-isolation --editable .
	touch $@
