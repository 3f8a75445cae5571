#!/usr/bin/env bash
# help.sh PROGRAM_FOLDER: every program there, and every script, explains itself when asked and does nothing else, and
# refuses a flag that it does not know.
set -euo pipefail
programs=$(realpath "$1")
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/empty"
cd "$work/empty"

failed=0
complain() {
    echo "$*" >&2
    failed=1
}

# exits_with STATUS COMMAND...
exits_with() {
    local status=0
    "${@:2}" >"$work/out" 2>"$work/err" </dev/null || status=$?
    ((status == $1)) || complain "${*:2} exits with $status, not $1"
    [[ -z $(ls -A) ]] || complain "${*:2} leaves files behind"
}

check() {
    local flag
    for flag in --help -h; do
        exits_with 0 "$1" "$flag"
        head -n 1 "$work/out" | grep -qi "^usage: .*$(basename "$1")" || complain "$1 $flag does not start with its usage"
        (($(grep -c . "$work/out") > 1)) || complain "$1 $flag does not say what it does"
        [[ ! -s $work/err ]] || complain "$1 $flag writes to standard error"
    done
    # These two pass other flags on, after building.
    if [[ $1 != */scripts/demo && $1 != */scripts/test ]]; then
        exits_with 2 "$1" --no-such-flag
        [[ -s $work/err && ! -s $work/out ]] || complain "$1 does not refuse a flag on standard error alone"
    fi
}

for program in "$programs"/wick-* "$root"/scripts/* "$root/.ci/run"; do
    if [[ -d $program || $program == */wick-quickstart ]]; then # the README's listing, which takes no arguments
        continue
    elif [[ $(head -c 22 "$program" | tr -d '\0') == '#!/usr/bin/env python3' ]] && ! command -v python3 >/dev/null; then
        echo "$program: NOT CHECKED, since there is no Python"
    else
        check "$program"
    fi
done
exit "$failed"
