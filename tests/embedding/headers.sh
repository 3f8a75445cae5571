#!/usr/bin/env bash
# headers.sh LIBRARY_FOLDER C_COMPILER CXX_COMPILER [FLAG...]: holds the public headers to strict C and C++. Each one
# compiles alone, macros.c runs in every dialect, and the mistakes that C++ can catch do not compile. The flags find
# MPI's header; with none, wick/mpi.h is left out.
set -euo pipefail
library=$1 cc=$2 cxx=$3
shift 3
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
strict=(-Wall -Wextra -Wpedantic -Wshadow -Wundef -Werror "-I$root/include")

cd "$root/include"
mapfile -t headers < <(find wick -name '*.h' | sort)
for header in "${headers[@]}"; do
    if [[ $header != wick/mpi.h || $# -gt 0 ]]; then
        printf '#include <%s>\n#include <%s>\n' "$header" "$header" >"$work/${header//\//-}.c"
    fi
done
"$cc" -std=c11 "${strict[@]}" -Wstrict-prototypes "$@" -fsyntax-only "$work"/wick-*.c
"$cxx" -std=c++11 "${strict[@]}" "$@" -fsyntax-only -x c++ "$work"/wick-*.c
printf 'extern "C" {\n#include <wick/wick.h>\n}\n' | "$cxx" "${strict[@]}" -fsyntax-only -x c++ -

included=$("$cc" -I. -MM wick/wick.h)
for header in "${headers[@]}"; do
    if [[ $header != wick/mpi.h && $included != *"$header"* ]]; then
        echo "wick.h leaves out $header" >&2
        exit 1
    fi
done

# A header gives its defaults macros and their _init functions in the same order.
checks=
for header in "${headers[@]}"; do
    mapfile -t macros < <(sed -En 's/^#define (WK_[A-Z0-9_]+_DEFAULTS)\b.*/\1/p' "$header")
    mapfile -t inits < <(tr -s ' \n' ' ' <"$header" | grep -Eo 'wk_\w+_init\( ?wk_\w+ \*\w+, size_t size\)')
    if ((${#macros[@]} != ${#inits[@]})); then
        echo "$header has ${#macros[@]} defaults macros, but ${#inits[@]} _init functions" >&2
        exit 1
    fi
    for i in "${!macros[@]}"; do
        IFS='( ' read -r init type _ <<<"${inits[i]}"
        checks+="CHECK_DEFAULTS(${macros[i]}, $type, $init) "
    done
done
[[ $checks == *WK_ADAMW_DEFAULTS* ]]

run_macros() {
    echo "$*"
    "$@" "${strict[@]}" "-DEVERY_DEFAULTS_MACRO=$checks" "$root/tests/embedding/macros.c" -o "$work/macros" \
        "-L$library" -lwick "-Wl,-rpath,$library"
    "$work/macros"
}
run_macros "$cc" -std=c11 -O0
run_macros "$cc" -std=c17 -O2
run_macros "$cxx" -std=c++11 -O0 -x c++
run_macros "$cxx" -std=c++14 -O1 -x c++
run_macros "$cxx" -std=c++17 -O0 -x c++
run_macros "$cxx" -std=c++20 -O2 -x c++

# refuses WORDS STATEMENTS
refuses() {
    if printf '#include <wick/wick.h>\nvoid f(wk_tensor *t) { %s }\n' "$2" |
        "$cxx" "${strict[@]}" -Wno-unused -fsyntax-only -x c++ - 2>"$work/errors" || ! grep -q "$1" "$work/errors"; then
        echo "$cxx does not say '$1' of: $2" >&2
        exit 1
    fi
}
refuses deleted 'wk_backward_options o = WK_BACKWARD_DEFAULTS; o.upstream = WK_TENSORS(t);'
refuses deleted 'wk_modules list; list = WK_MODULES(wk_identity_new());'
refuses deleted 'wk_strings list; list = WK_STRINGS("a");'
refuses deleted 'wk_metrics list; list = WK_METRICS({"a", 1});'
refuses WK_MAX_RANK 'wk_view(t, WK_INTS(1, 1, 1, 1, 1, 1, 1, 1, 1));'
if "$cxx" --version | grep clang >/dev/null; then
    refuses dangling 'wk_tensors list = WK_TENSORS(t); wk_cat(list, 0);'
fi
