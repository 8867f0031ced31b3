#!/usr/bin/env bash
# Uses a build's CMake package and wheel from outside the checkout: test_install.sh BUILD WHEEL PYTHON
set -euo pipefail
source=$(realpath "$(dirname "$0")/..")
build=$(realpath "$1")
wheel=$(realpath "$2")
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
cd "$outside"

cmake --install "$build" --component library --prefix installed >/dev/null
mv installed moved
cp -r "$source/tests/consumer" consumer
cp -r consumer manual
sed -n '/^```cpp$/,/^```$/{/^```/!p}' "$source/docs/cpp.md" >manual/consumer.cpp
for project in consumer manual; do
  cmake -S $project -B $project/build -G Ninja -DCMAKE_PREFIX_PATH="$PWD/moved" >/dev/null
  cmake --build $project/build
  $project/build/consumer
done

"$3" -m venv venv
venv/bin/pip install --quiet --disable-pip-version-check "$wheel"
venv/bin/motes demo
venv/bin/python -c 'import motes, importlib.resources as r
assert all((r.files("motes") / name).is_file() for name in ("py.typed", "_motes.pyi"))
motes.Detector.load("trackml")'
if venv/bin/motes demo --plot sheet.png 2>complaint; then exit 1; fi
grep -F "pip install 'motes[plot]'" complaint
