#!/usr/bin/env bash
# check.sh LIBRARY_FOLDER PAGE...: compiles every C, C++ and Fortran block of the Markdown pages, with warnings as
# errors. CC, CXX and FC name the compilers, and CPATH any further headers.
#
# - A block with a main function is a program. It is compiled as it stands, linked, and run in an empty folder.
# - Any other is a fragment, which gets wick.h and the usual C headers. Its directives and definitions come first, and
#   any statements after them. The statements may use the variables of names.h.
# - A comment before a fragment, which readers do not see, declares what else it needs:
#       <!-- given: wk_tensors weights; wk_batch next_batch(void); -->
# - Every block names its language, so that none is passed over by a slip.
set -euo pipefail
library=$(realpath "$1")
shift
here=$(cd "$(dirname "$0")" && pwd)
root=$here/../..
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
strict=(-Wall -Wextra -Wpedantic -Werror "-I$root/include")

# check KIND FILE
check() {
    local compile
    case $2 in
    *.c) compile=("${CC:-cc}" -std=c11 "${strict[@]}") ;;
    *.cpp) compile=("${CXX:-c++}" -std=c++11 "${strict[@]}") ;;
    *.f90) compile=("${FC:-gfortran}" -std=f2008 -Wall -Wextra -Werror "-J$work") ;;
    esac
    if [[ $1 == fragment ]]; then
        "${compile[@]}" -Wno-unused -Wno-unused-parameter "-I$root" -fsyntax-only "$2"
    else
        "${compile[@]}" "$2" -o "$work/program" "-L$library" -lwick -lm "-Wl,-rpath,$library" &&
            (cd "$(mktemp -d -p "$work")" && "$work/program" </dev/null)
    fi
}

checked=0 failed=0
for page in "$@"; do
    awk -v folder="$work" -f "$here/extract.awk" "$page" >"$work/blocks" || failed=$((failed + 1))
    while read -r kind file place; do
        if [[ $file == *.f90 ]] && ! command -v "${FC:-gfortran}" >/dev/null; then
            echo "$place: NOT CHECKED, since there is no Fortran compiler"
        elif check "$kind" "$file"; then
            checked=$((checked + 1))
        else
            echo "$place: this $kind fails" >&2
            failed=$((failed + 1))
        fi
    done <"$work/blocks"
done
echo "$checked blocks passed, $failed failed"
((checked > 0 && failed == 0))
