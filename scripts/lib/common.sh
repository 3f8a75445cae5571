# shellcheck shell=bash
# What the scripts share: where the tree is, installing packages, and building. Their own talk goes to standard error.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

# Debian's names.
build_packages=(gcc libc6-dev cmake ninja-build libhdf5-dev zlib1g-dev libjansson-dev libopenmpi-dev openmpi-bin
    libdlpack-dev dataset-fashion-mnist)
test_packages=("${build_packages[@]}" g++ check pkg-config)
# Each release of the linters formats and warns a little differently, so their versions are fixed.
# shellcheck disable=SC2034 # the scripts that source this file use it
lint_packages=("${test_packages[@]}" git clang-14 clang-format-14 clang-tidy-14 libomp-14-dev libopenblas-dev shellcheck
    python3-venv)

say() {
    echo "$(basename "$0"): $*" >&2
}

# usage: the calling script's first comment, which starts with its command line.
usage() {
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" | sed '1s/^/usage: /'
}

# answer_help ARGUMENT...: ends the script if they ask for help. refuse_usage ends it for any other wrong use.
answer_help() {
    if [[ " $* " == *" -h "* || " $* " == *" --help "* ]]; then
        usage
        exit 0
    fi
}
refuse_usage() {
    usage >&2
    exit 2
}

# fail MESSAGE
fail() {
    say "$@"
    exit 1
}

# need_packages NAME...: installs those that are missing. Without apt it can only list them, and hope.
need_packages() {
    if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
        say "this system has no apt. If the build fails, get your system's equivalents of these Debian packages:"
        printf '    %s\n' "$@" >&2
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        if ! dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed; then
            missing+=("$package")
        fi
    done
    if ((${#missing[@]} == 0)); then
        return
    fi
    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            say "packages are missing, and there is no sudo. As root, run: apt-get install ${missing[*]}"
            return 1
        fi
        as_root=(sudo)
    fi
    say "installing${as_root[*]:+ with sudo}: ${missing[*]}"
    "${as_root[@]}" apt-get update -qq >&2 || say "apt-get update failed; trying with the package lists that are here"
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends \
        "${missing[@]}" >&2
}

# configure FOLDER [CMAKE_FLAG...]: FOLDER is relative to the tree's root.
configure() {
    local folder=$1
    shift
    if command -v ninja >/dev/null; then
        export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}
    fi
    cmake -S "$root" -B "$root/$folder" --log-level=WARNING "$@" >&2
}

# build FOLDER [TARGET...]
build() {
    local folder=$1
    shift
    say "building ${*:-everything} in $folder/"
    cmake --build "$root/$folder" --parallel "$(nproc)" ${1:+--target} "$@" >&2
}

# run_tests FOLDER [CTEST_FLAG...]
run_tests() {
    local folder=$1
    shift
    # Suites run side by side and start more threads than there are cores, so an idle thread must not spin.
    OMP_WAIT_POLICY=passive ctest --test-dir "$root/$folder" --parallel "$(nproc)" --output-on-failure \
        --no-tests=error "$@"
}

# quietly COMMAND...: shows its output only if it fails. prints PATTERN COMMAND...: also if that has no match.
quietly() {
    prints '' "$@"
}
prints() {
    local pattern=$1 output
    shift
    output=$("$@" 2>&1) || fail "this failed: $*"$'\n'"$output"
    [[ $output =~ $pattern ]] || fail "this did not print '$pattern': $*"$'\n'"$output"
}
