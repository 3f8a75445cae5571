# Reads the preprocessed public headers, and prints a line for each fact that a compiled program relies on. A change that
# breaks such a program loses a line, and one that does not only adds lines. Members are numbered, and not measured, so
# the lines hold on any machine.

function trim(text) {
    gsub(/^ | $/, "", text)
    return text
}

# Splits at the separators that are outside all brackets, and returns the count.
function split_outside(text, separator, parts,    count, depth, start, i, c) {
    start = 1
    for (i = 1; i <= length(text) + 1; i++) {
        c = i <= length(text) ? substr(text, i, 1) : separator
        depth += (c == "(" || c == "{") - (c == ")" || c == "}")
        if (c == separator && !depth) {
            if (trim(substr(text, start, i - start)) != "") {
                parts[++count] = trim(substr(text, start, i - start))
            }
            start = i + 1
        }
    }
    return count
}

# A parameter's name is no part of a type.
function without_parameter_names(text,    done, name) {
    while (match(text, /([a-z0-9_] |\*)[a-z_][a-z0-9_]*(,|\[|\)($|[^(]))/)) {
        name = substr(text, RSTART + 1)
        done = done substr(text, 1, RSTART)
        sub(/^ ?[a-z0-9_]+/, "", name)
        text = name
    }
    return done text
}

function print_function(kind, text,    name) {
    match(text, /[A-Za-z0-9_]+\(/)
    name = substr(text, RSTART, RLENGTH - 1)
    print kind, name, without_parameter_names(substr(text, 1, RSTART - 1) substr(text, RSTART + RLENGTH - 1))
}

function print_enum(name, body,    items, count, i, sides, base, offset) {
    count = split_outside(body, ",", items)
    base = offset = 0
    for (i = 1; i <= count; i++) {
        if (split(items[i], sides, " = ") == 2) {
            base = sides[2]
            offset = 0
        }
        print "enum", (name == "" ? "" : name " ") sides[1], "=", base ~ /^-?[0-9]+$/ ? base + offset : base " + " offset
        offset++
    }
}

function print_struct(name, body,    lines, line_count, members, member, count, type, number, i, j) {
    line_count = split_outside(body, ";", lines)
    for (i = 1; i <= line_count; i++) {
        count = split_outside(lines[i], ",", members)
        type = members[1]
        sub(/\**[a-z0-9_]+(\[.*\])?$/, "", type)
        for (j = 1; j <= count; j++) {
            member = members[j] ~ /\(/ ? without_parameter_names(members[j]) : members[j]
            printf "struct %s %02d %s\n", name, ++number, (j > 1 ? type : "") member
        }
    }
    if (lines[1] != "size_t size") { # only a struct that carries its size can grow
        print "struct", name, "ends after", number
    }
}

function print_declaration(text,    head, body, name) {
    gsub(/ ?__attribute__\(\([a-z]+(\([^)]*\))?\)\)/, "", text)
    text = trim(text)
    if (!match(text, /\{.*\}/)) {
        if (text ~ /^(typedef|struct [A-Za-z0-9_]+$)/) {
            print without_parameter_names(text)
        } else {
            print_function("function", text)
        }
        return
    }
    head = trim(substr(text, 1, RSTART - 1))
    body = substr(text, RSTART + 1, RLENGTH - 2)
    name = trim(substr(text, RSTART + RLENGTH))
    if (sub(/^static inline /, "", head)) {
        print_function("inline", head)
    } else if (head ~ /^(typedef )?enum/) {
        print_enum(name, body)
    } else {
        sub(/.* /, "", head)
        print_struct(name == "" ? head : name, body)
    }
}

# clang-format ends an inline function with a brace alone on its line, and no semicolon follows that.
$0 == "}" {
    $0 = "};"
}

{
    source = source " " $0
}

END {
    gsub(/[ \t]+/, " ", source)
    gsub(/\( /, "(", source)
    total = split_outside(source, ";", declarations)
    for (n = 1; n <= total; n++) {
        print_declaration(declarations[n])
    }
}
