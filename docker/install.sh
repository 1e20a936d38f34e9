#!/bin/sh
# Installs tuneline for the Dockerfile, so that TARGET/bin has a python3 that can import it.
# usage: [UV=uv] [PYTHON=3.11] [EXTRAS=all] [PACKAGES="a b"] install.sh TARGET
set -euf
target=$1 uv=${UV:-uv}
export UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy UV_PYTHON_INSTALL_DIR="$target/python"

if python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
  # The base's own Python, since its framework is installed there.
  python=$(command -v python3)
else
  "$uv" python install --no-bin "${PYTHON:-3.11}"
  "$uv" venv --allow-existing --managed-python --python "${PYTHON:-3.11}" "$target"
  python=$target/bin/python3
fi

# The build writes beside its sources, which are mounted read-only.
source=$(mktemp -d)
cd "$(dirname "$0")/.."
cp -RP LICENSE README.md pyproject.toml setup.cfg src components pipelines templates katib_experiments "$source"
# shellcheck disable=SC2086 # PACKAGES is a list of words.
"$uv" pip install --python "$python" --break-system-packages pip "$source${EXTRAS:+[$EXTRAS]}" ${PACKAGES:-}
rm -rf "$source"
"$python" -m tuneline --version
