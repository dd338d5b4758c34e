#!/bin/sh
# As any user, in the checkout: `make setup`, with the CPU build of torch.
set -eu
torch=$(grep '^torch==' requirements.txt)
python3 -m venv .venv
if ! .venv/bin/pip install --quiet --constraint requirements.txt "$torch+cpu"; then
    # pip does not know where PyTorch publishes those builds, and uv does.
    .venv/bin/pip install --quiet 'uv>=0.9,<1'
    .venv/bin/uv pip install --python .venv/bin/python --torch-backend cpu --constraint requirements.txt "$torch"
fi
PIP_NO_CACHE_DIR=1 make setup
