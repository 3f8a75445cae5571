# Writes each code block of one Markdown page to a source file in `folder`, and prints a line for it: its kind (program
# or fragment), its file, and where it stands. check.sh gives the rules.
function refuse(why) {
    print FILENAME ":" FNR ": " why >"/dev/stderr"
    refused = 1
}

function copy(from, to,    i) {
    if (suffix != "f90") {
        printf "#line %d \"%s\"\n", start + from, FILENAME >file
    }
    for (i = from; i <= to; i++) {
        print lines[i] >file
    }
}

# How many of the block's lines belong outside a function: up to the end of its last directive or definition.
function outer_length(    i, last, is_open) {
    for (i = 1; i <= count; i++) {
        if (lines[i] ~ /^#/) {
            last = i
        } else if (lines[i] ~ /^(static|typedef|template|[A-Z_]+\()/ ||
                   (lines[i] ~ /^[A-Za-z_0-9:]+ [*&]*[A-Za-z_0-9]+\(/ && lines[i] !~ /;/)) {
            is_open = 1
        }
        if (is_open && (lines[i] ~ /^}/ || lines[i] ~ /^[^ ].*;/)) {
            last = i
            is_open = 0
        }
    }
    return last + 0
}

function write_fragment(    outer) {
    outer = outer_length()
    print "#include <math.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>" >file
    print "#include <wick/wick.h>\n" given >file
    copy(1, outer)
    if (outer < count) {
        print "#include \"tests/docs/names.h\"\nvoid fragment(void) {" >file
        copy(outer + 1, count)
        print "}" >file
    }
}

function write_block() {
    file = folder "/line_" start "." suffix
    if (is_program) {
        copy(1, count)
    } else if (suffix == "f90") {
        refuse("a Fortran block must be a whole program")
    } else {
        write_fragment()
    }
    close(file)
    print is_program ? "program" : "fragment", file, FILENAME ":" start
}

!start && (is_in_given || /^ *<!-- given:/) {
    is_in_given = $0 !~ /-->/
    sub(/^ *<!-- given:/, "")
    sub(/-->.*/, "")
    given = given "#line " FNR " \"" FILENAME "\"\n" $0 "\n"
    next
}

!start && match($0, /^[ >]*(```|~~~)/) {
    start = FNR
    indent = RLENGTH - 3
    language = substr($0, RLENGTH + 1)
    suffix = language ~ /^(c|cpp)$/ ? language : language == "fortran" ? "f90" : ""
    count = is_program = 0
    if (!suffix && language !~ /^(cmake|console|json|make|python|sh|text)$/) {
        refuse("a block's language is c, cpp, fortran, cmake, console, json, make, python, sh or text")
    }
    next
}

start && /^[ >]*(```|~~~)$/ {
    if (suffix) {
        write_block()
    }
    start = 0
    given = ""
    next
}

start {
    lines[++count] = substr($0, indent + 1)
    is_program = is_program || lines[count] ~ /^(int main\(|program )/
}

END {
    if (start) {
        refuse("the block from line " start " has no end")
    }
    exit refused
}
