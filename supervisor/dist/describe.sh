#!/bin/sh
# describe.sh POSTERN FOLDER: writes the completions from what `--help` prints, so that they cannot
# differ from the program.
set -eu
postern=$1 out=$2 dist=$(dirname "$0")
export LC_ALL=C

# Each verb's help follows a line with "@", its name and its summary.
"$postern" --help >"$out/overview.txt"
awk -F '  +' '/^  [a-z]/ { split($2, form, " "); print form[1], $3 }' "$out/overview.txt" |
    while read -r verb summary; do
        printf '@%s %s\n' "$verb" "$summary"
        "$postern" "$verb" --help
    done >"$out/help.txt"

for shell in bash zsh fish; do
    awk -v shell="$shell" -f "$dist/completion.awk" "$out/help.txt" >"$out/postern.$shell"
done
