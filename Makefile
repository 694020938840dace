PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
READY := $(VENV)/.ready
BENCH := $(VENV)/bench
CORPUS ?= ../shared
REFERENCES := $(patsubst tools/%.py,tools.%,$(wildcard tools/*_reference.py))

export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test test-windows lint format docs wheel corpus bench clean

demo: $(INSTALLED)
	$(BIN)/python -m surgery apply examples/split_policy.yaml sample_models/policy.onnx -o out

test: $(READY)
	$(BIN)/python -m pytest -q -n auto

test-windows: $(INSTALLED)
	$(BIN)/python -m tools.under_wine -q -n auto $(TESTS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports
	$(foreach page,$(REFERENCES),$(BIN)/python -m $(page) --check &&) true

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: $(READY)
	$(foreach page,$(REFERENCES),$(BIN)/python -m $(page) &&) true

wheel:
	$(PYTHON) -m tools.check_wheel

corpus: $(READY)
	$(BIN)/python -m benchmarks.corpus $(CORPUS)

# The peers get an environment of their own, since what they install slows onnxsim's start.
bench: $(READY)
	test -d $(BENCH) || $(PYTHON) -m venv $(BENCH)
	$(BENCH)/bin/python -m pip install --quiet . colored huggingface_hub onnxslim polygraphy psutil
	test -d $(BENCH)-c || $(PYTHON) -m venv $(BENCH)-c
	$(BENCH)-c/bin/python -m pip install --quiet emx-onnx-cgen
	PATH="$$PATH:$(BENCH)-c/bin" $(BIN)/python -m benchmarks.cortex_m $(CORPUS)/workloads
	$(BENCH)/bin/python -m benchmarks.peers
	$(BENCH)/bin/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.lean_policy
	$(BIN)/python -m benchmarks.cell_forms
	$(BIN)/python -m benchmarks.policy_recipes
	$(BIN)/python -m benchmarks.host_code sample_models/detector.onnx \
		$(wildcard $(CORPUS)/models/*_nms.onnx)

clean:
	rm -rf $(VENV) out build dist

$(INSTALLED): pyproject.toml
	test -d $(VENV) || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(READY): $(INSTALLED)
	$(BIN)/python -m pip install --quiet --editable ".[dev,tensorflow]"
	$(BIN)/python -m surgery setup tflite || test -z "$(CI)"  # its tests skip, except in CI
	touch $@
