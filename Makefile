# The chapter "Reproducibility" explains these targets and their variables.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
PROFILE ?= default
PARTS ?= validation benchmark small
STUDIES ?= all

# An active conda environment counts only if it came from environment.yml.
ifneq ($(and $(CONDA_PREFIX),$(wildcard $(CONDA_PREFIX)/bin/ubsn),$(wildcard $(CONDA_PREFIX)/bin/papermill)),)
BIN := $(CONDA_PREFIX)/bin
else
BIN := $(CURDIR)/.venv/bin
INSTALLED := .venv/installed
endif

export PATH := $(BIN):$(PATH)
export PYTHONPATH := $(CURDIR)
# The book's tools read these from the environment, so that no shell ever parses a path.
export SIDD PROFILE
ifeq ($(PROFILE),paper)
export UBSN_RESULTS := $(CURDIR)/book/_build/paper
endif
RUN := "$(BIN)/python" -m

.PHONY: book serve test site expected lab data bench records gpu weights-default weights-ubsn

book: $(INSTALLED)
ifeq ($(PROFILE),paper)
	$(RUN) research.records missing
endif
	$(RUN) website.build

serve: book
	$(RUN) http.server --bind 127.0.0.1 --directory book/_build/html

test: $(INSTALLED)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) pytest -m "not site"

site: book
	$(RUN) pytest -m site

expected: $(INSTALLED)
	$(RUN) website.expected $(CHAPTERS)

lab: $(INSTALLED)
	JUPYTER_CONFIG_PATH=book/jupyter $(RUN) jupyterlab book/architecture.md --allow-root

data: $(INSTALLED)
	$(RUN) ubsn download $(PARTS) -o data

bench: $(INSTALLED)
	$(RUN) research.records bench

records: $(INSTALLED)
	$(RUN) research.records $(STUDIES)

gpu: $(INSTALLED)
	$(RUN) pytest -m cuda
	$(RUN) research.records gpu

weights-default weights-ubsn: weights-%: $(INSTALLED)
	$(RUN) research.weights $*

.venv/installed: requirements.txt pyproject.toml .python-version
	"$(PYTHON)" -m venv --clear .venv
	$(RUN) pip install --quiet --disable-pip-version-check -r requirements.txt -e .
	touch $@
