# Writes the completion for `shell` from each verb's help. See describe.sh.

function add(table, word) {
    if (index(table[verb] " ", " " word " ") == 0)
        table[verb] = table[verb] " " word
}

function add_words(text, count, i, found) {
    count = split(text, found, /[][ |,.]+/)
    for (i = 1; i <= count; i++)
        if (found[i] ~ /^[a-z][a-z-]*$/ && found[i] != "or")
            add(words, found[i])
}

function add_flags(text, flag) {
    while (match(text, /--[a-z][a-z-]*( [A-Za-z])?/)) {
        split(substr(text, RSTART, RLENGTH), flag, " ")
        add(flags, flag[1])
        if (2 in flag)
            takes_value[verb, flag[1]] = 1
        text = substr(text, RSTART + RLENGTH)
    }
}

function quoted(text) {
    gsub(/'/, "'\"'\"'", text)
    return "'" text "'"
}

function cases(i, verb) {
    print "    case $verb in"
    for (i = 1; i <= count; i++) {
        verb = verbs[i]
        printf "    %s) flags=(%s ) actions=(%s ) ;;\n", verb, flags[verb], words[verb]
    }
    print "    *) flags=(--config --state-dir --help --version) ;;\n    esac"
}

function bash() {
    print "_postern() {"
    print "    local word verb= flags=() actions=(" names " ) typed=${COMP_WORDS[COMP_CWORD]}"
    print "    for word in \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"; do"
    print "        [[ $word == -- ]] && return"
    print "        [[ -z $verb && \" ${actions[*]} \" == *\" $word \"* ]] && verb=$word"
    print "    done"
    cases()
    print "    if [[ $typed == -* ]]; then"
    print "        mapfile -t COMPREPLY < <(compgen -W \"${flags[*]}\" -- \"$typed\")"
    print "    elif [[ $3 == \"${verb:-$3}\" && $3 != --* ]]; then"
    print "        mapfile -t COMPREPLY < <(compgen -W \"${actions[*]}\" -- \"$typed\")"
    print "    fi\n}\ncomplete -o default -F _postern postern"
}

function zsh(i) {
    print "#compdef postern\n_postern() {\n    local word verb= flags=() actions=() verbs=("
    for (i = 1; i <= count; i++)
        print "        " quoted(verbs[i] ":" summary[verbs[i]])
    print "    )\n    for word in ${words[2,CURRENT-1]}; do"
    print "        [[ $word == -- ]] && { _files; return }"
    print "        [[ -z $verb && -n ${(M)verbs:#$word:*} ]] && verb=$word"
    print "    done"
    cases()
    print "    if [[ $PREFIX == -* ]]; then\n        compadd -a flags"
    print "    elif [[ -z $verb && $words[CURRENT-1] != --* ]]; then\n        _describe verb verbs"
    print "    else\n        [[ $words[CURRENT-1] == $verb ]] && compadd -a actions || _files"
    print "    fi\n}\n_postern \"$@\""
}

function fish(i, j, verb, start, flag, total) {
    for (i = 1; i <= count; i++) {
        verb = verbs[i]
        print "complete -c postern -f -n __fish_use_subcommand -a " verb " -d " quoted(summary[verb])
        start = "complete -c postern -n '__fish_seen_subcommand_from " verb "'"
        if (words[verb] != "")
            print start " -a " quoted(substr(words[verb], 2))
        total = split(flags[verb], flag, " ")
        for (j = 1; j <= total; j++)
            print start " -l " substr(flag[j], 3) ((verb, flag[j]) in takes_value ? " -r" : "") \
                ((verb, flag[j]) in help ? " -d " quoted(help[verb, flag[j]]) : "")
    }
}

/^@/ {
    verb = verbs[++count] = substr($1, 2)
    names = names " " verb
    summary[verb] = substr($0, length($1) + 2)
    next
}

# `audit` has a program, and a layout of help, of its own.
verb == "audit" {
    if (sub(/^(usage:)? +postern audit /, ""))
        add_words($1)
    add_flags($0)
    next
}

sub(/^Usage: postern [a-z-]+ /, "") { add_words($0) }

# As in "AGENT is claude, codex or gemini."
match($0, /^[A-Z]+ is [a-z-]+(, [a-z-]+)* or [a-z-]+\./) { add_words(substr($0, length($1) + 5, RLENGTH - length($1) - 4)) }

/^  --/ {
    split($0, cell, /  +/)
    add_flags(cell[2])
    help[verb, $1] = cell[3]
}

END {
    if (shell == "bash")
        bash()
    else if (shell == "zsh")
        zsh()
    else
        fish()
}
