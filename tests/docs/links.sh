#!/usr/bin/env bash
# links.sh PAGE...: checks that each relative link of the Markdown pages leads to a file or folder, and to a heading of
# that file if it has an anchor.
set -euo pipefail
export LC_ALL=C

# prose PAGE: the page with its code blocks blanked, so that lines keep their numbers.
prose() {
    awk '/^[ >]*(```|~~~)/ { in_code = !in_code } { print in_code ? "" : $0 }' "$1"
}

# anchors PAGE: each heading's, as GitHub makes them: in lower case, without punctuation, and with - for a space.
anchors() {
    prose "$1" | sed -n 's/^#\{1,6\} //p' | tr '[:upper:] ' '[:lower:]-' | tr -cd '[:alnum:]_\n-'
}

resolved=0 broken=0
for page in "$@"; do
    while IFS=: read -r line link; do
        link=${link#']('}
        link=${link%')'}
        path=${link%%#*}
        file=$(dirname "$page")/${path:-$(basename "$page")}
        if [[ $link =~ ^[a-z]+: ]]; then
            continue
        elif [[ -e $file ]] && { [[ $link != *#* ]] || grep -qxF -- "${link#*#}" <<<"$(anchors "$file")"; }; then
            resolved=$((resolved + 1))
        else
            echo "$page:$line: $link leads nowhere" >&2
            broken=$((broken + 1))
        fi
    done < <(prose "$page" | grep -no ']([^ )]*)')
done
echo "$resolved links resolve, $broken do not"
((resolved > 0 && broken == 0))
