# Checks the includes of the C files given, by their paths from the root of the checkout.
# They point only along cli -> lib -> io -> codecs -> engine -> base -> include, and no folder under io/
# includes another, except io/runtime/. Tests and benchmarks stand outside the layers.

BEGIN {
    count = split("include base engine codecs io lib cli", layers)
    for (i = 1; i <= count; i++)
        rank[layers[i]] = i
    rank["tests"] = rank["bench"] = outside = count + 1
}

function refuse(reason) {
    printf "%s:%d: %s: %s\n", FILENAME, FNR, $0, reason
    failed = 1
}

/^[ \t]*#[ \t]*include[ \t]*["<]/ {
    split(FILENAME, from, "/")
    if (!(from[1] in rank) || rank[from[1]] == outside)
        next

    split($0, parts, /["<>]/)
    depth = split(parts[2], to, "/")
    is_ours = depth > 1 && (to[1] in rank)
    is_connector = to[1] == "io" && depth > 2 && to[2] != "runtime"
    if (!is_ours && $0 ~ /include[ \t]*</)
        next

    if (!is_ours || parts[2] ~ /(^|\/)\.\.?\//)
        refuse("give the path from the root of the checkout")
    else if (rank[to[1]] > rank[from[1]])
        refuse(from[1] "/ may not depend on " to[1] "/")
    else if (from[1] == "io" && is_connector && to[2] != from[2])
        refuse("io/" from[2] " may not depend on io/" to[2])
}

END {
    exit failed
}
