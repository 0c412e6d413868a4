# Fills a man page's @VERSION@, @OPTIONS@, @VERBS@ and @AUDIT@. Reads the overview, each verb's help,
# and the page. See describe.sh.

function roff(text) {
    gsub(/\\/, "\\\\e", text)
    gsub(/-/, "\\\\-", text)
    gsub(/'/, "\\\\(aq", text)
    gsub(/`/, "\\\\(ga", text)
    gsub(/~/, "\\\\(ti", text)
    return "\\&" text
}

function option(line, cell) {
    split(line, cell, /  +/)
    return ".TP\n\\fB" roff(cell[2]) "\\fR\n" roff(cell[3]) "\n"
}

FNR == 1 { part++ }

part == 1 && /^  --/ {
    common[$1] = 1
    options = options option($0)
}

part == 2 {
    if (/^@/) {
        verb = substr($1, 2)
        if (verb == "audit")
            verbs = verbs ".SS postern audit ACTION...\nSee\n.BR postern\\-auditd (1).\n"
    } else if (verb == "audit")
        audit = audit roff($0) "\n"
    else if (sub(/^Usage: /, ""))
        verbs = verbs ".SS " roff($0) "\n"
    else if (/^  --/)
        verbs = verbs ($1 in common ? "" : option($0))
    else if (/^ /)
        verbs = verbs ".IP\n" roff(substr($0, 3)) "\n.PP\n"
    else if (NF)
        verbs = verbs roff($0) "\n"
}

part == 3 {
    sub(/@VERSION@/, version)
    printf "%s", $0 == "@OPTIONS@" ? options : $0 == "@VERBS@" ? verbs : $0 == "@AUDIT@" ? audit : $0 "\n"
}
