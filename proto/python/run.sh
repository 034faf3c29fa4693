#!/usr/bin/env bash
# Runs Python with the pinned packages and fresh stubs, both kept in .cache/python.
#
#   proto/python/run.sh proto/python/example.py 127.0.0.1:50051
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
requirements=$root/proto/python/requirements.txt
venv=$root/.cache/python
stubs=$venv/stubs

if ! cmp -s "$requirements" "$venv/installed.txt"; then
  python3 -m venv --clear "$venv" >&2
  "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements" >&2
  cp "$requirements" "$venv/installed.txt"
fi

mkdir -p "$stubs"
PATH=$venv/bin:$PATH python -m grpc_tools.protoc --proto_path="$root/proto" \
  --python_out="$stubs" --grpc_python_out="$stubs" --mypy_out=quiet:"$stubs" --mypy_grpc_out=quiet:"$stubs" \
  "$root"/proto/sluice/planner/v1/*.proto

PYTHONPATH=$stubs MYPYPATH=$stubs MYPY_CACHE_DIR=$venv/mypy exec "$venv/bin/python" "$@"
