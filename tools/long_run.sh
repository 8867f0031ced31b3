#!/usr/bin/env bash
# long_run.sh MOTES_TESTS BACKEND CASES JOBS: holds each engine to its oracle on that many cases.
set -euo pipefail
program=$1 backend=$2 cases=$3 jobs=$4

for test in Assign.MatchesTheOracle Assign.SolvesSparseProblems Hough.MatchesTheOracle \
  Link.IsOptimalAndTheSameStreamedAndEverywhere MeanShift.MatchesTheOracle Sum.MatchesTheOracle \
  Tracking.KeepsItsPromisesInAnyDetector NeighborSearch.MatchesBruteForce; do
  for job in $(seq "$jobs"); do
    echo "MOTES_TEST_SEEDS=$(((job - 1) * cases / jobs)):$((job * cases / jobs))"
  done | xargs -P "$jobs" -I SEEDS env SEEDS "$program" --gtest_brief=1 --gtest_filter="$test/$backend" |
    awk -v wanted="$jobs" '/PASSED  . 1 test/ { ++passed; next } !/^(Running main|.=====)/; END { exit passed != wanted }'
  echo "$test/$backend passed $cases cases, $SECONDS s in"
done
