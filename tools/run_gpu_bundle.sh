#!/usr/bin/env bash
# Tests and times motes on a GPU host, with no network.
#
#   run.sh                  the tests, then the sanitizers
#   run.sh tests            C++ and Python, failing if there is no GPU
#   run.sh sanitize [TOOL]  compute-sanitizer's memcheck and racecheck, or the tools named
#   run.sh long [CASES]     10,000 seeded cases for each engine, or that many
#   run.sh bench [ROW...]   as `python -m benchmarks`
#
# The host's python3 must be 3.12 or later, with motes's dependencies, pytest, Hypothesis, SciPy,
# scikit-learn, pandas and PyTorch. MOTES_DATA may name the folder of public data.
set -euo pipefail
cd "$(dirname "$0")"

export PYTHONPATH=$PWD/site:$PWD PYTHONUNBUFFERED=1 MOTES_REQUIRE_GPU=1
export MOTES_BENCH=$PWD/bin/motes_bench MOTES_PEERS=$PWD/peers
[ -d site/motes ] || python3 -m zipfile --extract motes-*.whl site
limit=${MOTES_TIME_LIMIT:-900}

# Runs a command for each word at once, and prints what each printed.
side_by_side() {
  local command=$1 logs jobs=() status=0
  shift
  logs=$(mktemp -d)
  for word; do
    "$command" "$word" >"$logs/$word" 2>&1 &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || status=1; done
  tail -n 60 "$logs"/*
  rm -r "$logs"
  return $status
}

python_tests() { timeout "$limit" python3 -m pytest -q -rs -p no:cacheprovider tests/python "$@"; }

test_part() {
  case $1 in
    python) python_tests -k 'not memory' ;;
    example) timeout "$limit" bin/example_sph_density ;;
    *) timeout "$limit" bin/motes_tests --gtest_brief=1 --gtest_filter="*/$1" ;;
  esac
}

# The sanitizers are slow, so they take fewer random cases. Core's tests fail allocations on purpose.
shards=10
sanitize_shard() {
  GTEST_TOTAL_SHARDS=$shards GTEST_SHARD_INDEX=$1 MOTES_TEST_SCALE=${MOTES_TEST_SCALE:-0.1} \
    timeout "$limit" compute-sanitizer --tool "$tool" --error-exitcode 1 --print-limit 5 \
    bin/motes_tests --gtest_brief=1 --gtest_filter='*/cuda-Core.*'
}

# The tests of memory need the GPU to themselves.
tests() {
  local status=0
  side_by_side test_part cuda avx512 avx2 python example || status=1
  python_tests -k memory && return $status
}

sanitize() {
  local status=0
  for tool in ${*:-memcheck racecheck}; do
    echo "compute-sanitizer --tool $tool"
    side_by_side sanitize_shard $(seq 0 $((shards - 1))) || status=1
  done
  return $status
}

case ${1:-all} in
  all) tests && sanitize ;;
  tests) tests ;;
  sanitize) sanitize "${@:2}" ;;
  long) bash long_run.sh bin/motes_tests cuda "${2:-10000}" "${MOTES_JOBS:-4}" ;;
  bench) python3 -m benchmarks "${@:2}" ;;
  *) sed -n '2,11s/^# \?//p' run.sh >&2 && exit 2 ;;
esac
