#!/bin/sh
# Builds .venv-live, with all that `.venv-live/bin/pytest -m live` needs. Running it again is quick.
set -eu
cd "$(dirname "$0")/../.."
live=$PWD/.venv-live

test -x "$live/bin/python" || "${PYTHON:-python3}" -m venv "$live"

# llama.cpp's server enforces a JSON Schema. 9222 is the newest release that these tests have run on.
if ! test -x "$live/bin/llama-server"; then
    if conda=$(command -v micromamba || command -v mamba || command -v conda); then
        "$conda" create --yes --quiet --prefix "$live/llama" --override-channels --channel conda-forge \
            'llama.cpp[version="<=9222",build="cpu*"]'
        server=$live/llama/bin/llama-server
    elif ! server=$(command -v llama-server); then
        echo "The live tests need llama-server on the PATH, or micromamba, mamba or conda to install it." >&2
        exit 1
    fi
    ln -sf "$server" "$live/bin/llama-server"
fi

# The tests import a small part of PyTorch, so compiling all of it to bytecode is wasted time.
"$live/bin/python" -m pip install --no-compile --quiet --disable-pip-version-check \
    'gguf>=0.19,<1' --editable '.[test,embed]'

# Fetched now, so that no test spends its time limit on a download.
convert() { "$live/bin/python" tests/live/to_gguf.py "HuggingFaceTB/SmolLM2-$1-Instruct" "$live/model.gguf"; }
# The smaller one keeps to a schema too, but says little. It serves where the larger cannot be had.
test -f "$live/model.gguf" || convert 360M || convert 135M
"$live/bin/python" -c 'import sentence_transformers as library
library.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")'
