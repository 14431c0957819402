PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test install

# SOURCE reaches the demo through the environment, so that the shell never reads it as code.
export SOURCE

demo: install
	$(BIN)/python -m posefab.flow.demo "$$SOURCE"

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# mypy has to see this folder under the package's name.
	@mkdir -p .scratch && ln -sfn .. .scratch/posefab
	cd .scratch && ../$(BIN)/mypy --config-file ../pyproject.toml -p posefab
	$(BIN)/pytest -n auto --dist worksteal

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
