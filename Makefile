# make demo   correct a small simulated project      make test   run the tests
# make lint   check style and types                  make clean  remove what the others made
#
# Each installs what it needs into $(VENV). None needs root.

VENV ?= .venv
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)

# The newest CUDA that both the driver and the oldest GPU can run: CUDA 13 needs compute capability 7.5.
# `make GPU_EXTRA=` installs for the CPU alone.
ifeq ($(origin GPU_EXTRA),undefined)
GPU_EXTRA := $(shell \
	cuda=$$(nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version: *\([0-9][0-9]*\).*/\1/p'); \
	oldest=$$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null \
		| grep '^[0-9]' | tr -d . | sort -n | head -n 1); \
	if [ "$${cuda:-0}" -ge 13 ] && [ "$${oldest:-75}" -ge 75 ]; then echo cuda13; \
	elif [ "$${cuda:-0}" -ge 12 ]; then echo cuda12; fi)
endif

# A stamp's name lists the extras that it stands for. A GPU extra brings its own NVRTC.
USER_STAMP = $(VENV)/.installed$(addprefix +,$(GPU_EXTRA))
DEVELOPER_STAMP = $(VENV)/.installed+test+lint+mpi+$(or $(GPU_EXTRA),nvrtc)
comma = ,
extras = $(subst +,$(comma),$(patsubst +%,[%],$(@F:.installed%=%)))

PYTEST_FLAGS ?= --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo test lint develop clean

demo: $(USER_STAMP)
	$(VENV)/bin/relion_mc demo

test: develop
	$(VENV)/bin/python -m pytest $(PYTEST_FLAGS)

lint: develop
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

develop: $(DEVELOPER_STAMP)

clean:
	rm -rf .venv .venv-mpich build dist demo .hypothesis .mypy_cache .pytest_cache .ruff_cache

$(USER_STAMP) $(DEVELOPER_STAMP): pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/python -m pip install --disable-pip-version-check --editable '.$(extras)'
	touch $@

# Debian's Python cannot put pip into an environment without the python3-venv package, which needs root.
$(VENV)/bin/pip:
	$(if $(PYTHON),,$(error Python 3.11 or newer is needed; name it with `make PYTHON=/path/to/python`))
	$(PYTHON) -m venv $(VENV) || \
		{ $(PYTHON) -m venv --without-pip $(VENV) && $(PYTHON) -m pip --python $(VENV)/bin/python install pip; }
