# `make demo` and `make test` work in a fresh clone: they create .venv and install into it.
# With an environment of your own: make gpu-check PYTHON=python
SYSTEM_PYTHON ?= $(firstword $(foreach name,python3.13 python3.12 python3.11 python3,\
	$(shell $(name) -c 'import sys; (3, 11) <= sys.version_info < (3, 14) and print("$(name)")' 2>/dev/null)))
PYTHON ?= .venv/bin/python
INSTALLED := $(if $(filter .venv/%,$(PYTHON)),.venv/.installed)
DEVELOPING := $(if $(INSTALLED),.venv/.developing)
PYTEST = $(PYTHON) -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal

.PHONY: demo test test-slow test-lowest lint perf gpu-check slurm-check human-v1

demo: $(INSTALLED)
	$(PYTHON) -m dr_models.cli demo

test: $(DEVELOPING)
	$(PYTHON) -m compileall -q dr_models
	$(PYTEST) -m "not slow"

# Further cases that each start several processes. With them, CI would take too long on two cores.
test-slow: $(DEVELOPING)
	$(PYTEST) -m slow

# The tests again, at the lowest versions that pyproject.toml allows. It needs uv.
UV ?= uv
test-lowest:
	$(UV) venv --quiet --clear --python 3.11 .venv-lowest
	$(UV) pip install --quiet --python .venv-lowest --resolution lowest-direct \
		--editable '.[excel,h5ad,onnx,optuna,slurm,survival,test]'
	$(MAKE) test PYTHON=.venv-lowest/bin/python

lint: $(DEVELOPING)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	$(dir $(PYTHON))lint-imports

perf: $(DEVELOPING)
	$(PYTHON) perf/interfaces.py

gpu-check: $(DEVELOPING)
	status=0; for script in perf/gpu_networks.py perf/gpu_ica.py; do \
		timeout --verbose 535 $(PYTHON) $$script || status=1; done; exit $$status

# Builds the built-in encoder again, beside the one that ships.
DATA ?= ../shared/data
human-v1: $(INSTALLED)
	$(PYTHON) scripts/human_v1/build.py $(DATA) checkpoints/human-v1-rebuilt

slurm-check: $(DEVELOPING)
	$(PYTHON) scripts/slurm_check.py

.venv/bin/python:
	$(or $(SYSTEM_PYTHON),$(error Python 3.11, 3.12 or 3.13 is needed)) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | .venv/bin/python
	$(PYTHON) -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.developing: pyproject.toml constraints.txt | .venv/bin/python
	$(PYTHON) -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/.installed
