/* The forms of git's subcommands that a grant covers: those that lose nothing and force nothing. */
#include "protocol/shell/grant_reach.h"
#include "protocol/shell/resolve.h"

#include <ctype.h>

#define DIGITS "0123456789"
#define LISTING "list contains no-contains merged no-merged points-at= sort= format= color column "
#define FETCHING "all tags no-tags depth= deepen= unshallow quiet verbose progress dry-run "
#define MERGING "ff no-ff ff-only squash commit no-commit edit no-edit stat no-stat autostash "

typedef enum Operands {
    OPERANDS_ANY,
    OPERANDS_BRANCH,   /* one that cannot be a path, or two after -b */
    OPERANDS_REFSPECS, /* a remote's name, and refs that go by their own names */
} Operands;

typedef struct Form {
    const char *subcommand;
    OptionSet options;
    const char *actions; /* its first operand, if it has any, is one of these */
    Operands operands;
} Form;

static const Form forms[] = {
    {"add", {"AnNpuv", "all update intent-to-add patch dry-run verbose renormalize chmod="}},
    {"am", {"3qs", "3way continue quiet signoff show-current-patch"}},
    {"apply", {"3vp:", "3way cached check index numstat stat summary verbose whitespace="}},
    {"bisect", {"", ""}, "bad good log new old reset skip start"},
    {"branch",
     {"aqlrtvu:", LISTING "all remotes show-current track no-track set-upstream-to= quiet verbose "
                          "no-color"}},
    {"checkout", {"bqt", "detach track no-track quiet"}, NULL, OPERANDS_BRANCH},
    {"cherry-pick", {"enxsm:", "continue edit no-edit no-commit signoff ff allow-empty mainline="}},
    {"clone",
     {"nqvb:", "branch= depth= filter= single-branch no-checkout no-tags quiet progress recursive "
               "recurse-submodules"}},
    {"commit",
     {"aeqsSvm:F:", "all message= file= author= date= fixup= squash= trailer= signoff gpg-sign "
                    "no-gpg-sign allow-empty edit no-edit only dry-run quiet verbose"}},
    {"fetch", {"nqtv", FETCHING "recurse-submodules"}, NULL, OPERANDS_REFSPECS},
    {"init", {"qb:", "quiet initial-branch="}},
    {"merge", {"nqvm:", MERGING "continue message= log signoff quiet verbose"}},
    {"mv", {"knv", "dry-run verbose"}},
    {"notes", {"m:", "message="}, "add append list show"},
    {"pull", {"qrv", FETCHING MERGING "rebase no-rebase"}, NULL, OPERANDS_REFSPECS},
    {"push",
     {"nquv", "set-upstream tags follow-tags atomic dry-run porcelain progress quiet verbose"},
     NULL,
     OPERANDS_REFSPECS},
    {"rebase", {"qv", "continue autostash quiet verbose stat show-current-patch"}},
    {"reflog", {DIGITS "n:", "all date= format oneline max-count="}, "HEAD exists list show"},
    {"remote", {"nv", "all push verbose"}, "get-url show"},
    {"reset", {"Nq", "soft mixed quiet"}},
    {"restore", {"qS", "staged quiet"}},
    {"revert", {"ensm:", "continue edit no-edit no-commit signoff mainline="}},
    {"stash",
     {"kpqum:", "message= include-untracked keep-index staged index patch stat name-only oneline "
                "quiet"},
     "-- apply list pop push save show"},
    {"submodule", {"q", "init recursive depth= quiet"}, "init status summary update"},
    {"switch", {"dqtc:", "create= detach track no-track guess no-guess quiet"}},
    {"tag", {DIGITS "alnsvm:F:", LISTING "annotate message= file= sign verify"}},
    {"worktree", {"dqvb:", "detach track no-track porcelain quiet verbose"}, "add list lock"},
};

static const char readers[] =
    "blame cat-file check-attr check-ignore cherry count-objects describe diff diff-files "
    "diff-index diff-tree for-each-ref grep help log ls-files ls-remote ls-tree merge-base "
    "name-rev range-diff rev-list rev-parse shortlog show show-branch show-ref status "
    "verify-commit verify-tag version";

/* These discard something even with no argument. */
static const char discarders[] = "filter-branch filter-repo gc prune prune-packed";

/* A few of their options write a file, or run a program. */
static bool reader_only_reads(Args args) {
    for (size_t i = 1; i < args.count; i++) {
        const char *word = args.data[i].text;
        LIST_EACH (name, LIST("output", "open-files-in-pager", "upload-pack", "exec"))
            if (may_spell_option(word, name))
                return false;
        if (streq(args.data[0].text, "grep") && word[0] == '-' && word[1] != '-' &&
            strchr(word, 'O'))
            return false;
    }
    return true;
}

/* `git checkout NAME` overwrites NAME if that is a path. One that was deleted still has its folder,
 * or looks like a file's name. */
static bool may_be_path(const char *name, const Places *places) {
    const char *suffix = strrchr(name, '.');
    if (places->elsewhere || strchr("./:", name[0]) || strpbrk(name, "*?[\\") ||
        (suffix && isalpha((unsigned char)suffix[1]) && !streq(suffix, ".x")))
        return true;
    LIST_EACH (folder, strings_list(&places->folders)) {
        AUTO_FREE char *top = xprintf("%s/%.*s", folder, (int)strcspn(name, "/"), name);
        if (resolve_may_be_there(top))
            return true;
    }
    return false;
}

/* All of its options are known here, and none has a value joined to it. */
static bool has_letter(Args args, char letter) {
    for (size_t i = 1; i < args.count && !streq(args.data[i].text, "--"); i++)
        if (is_option(&args.data[i]) && args.data[i].text[1] != '-' &&
            strchr(args.data[i].text, letter))
            return true;
    return false;
}

static bool has_word(Args args, const char *word) {
    for (size_t i = 1; i < args.count && !streq(args.data[i].text, "--"); i++)
        if (streq(args.data[i].text, word))
            return true;
    return false;
}

static bool names_branch(Args args, List operands, const Places *places) {
    size_t count = list_count(operands);
    if (list_has(operands, "--"))
        return false;
    /* git refuses to make a branch and to check paths out at once. */
    if (has_letter(args, 'b'))
        return count <= 2;
    return count == 0 || (count == 1 && !may_be_path(operands[0], places));
}

/* "+" forces, ":" deletes or renames, and the remote may be a URL or a folder. */
static bool are_plain_refspecs(List operands) {
    LIST_EACH (operand, operands)
        if (strchr("+-./", operand[0]) || strpbrk(operand, ":*"))
            return false;
    return !operands || !operands[0] || !strchr(operands[0], '/');
}

static bool fits(const Form *form, Args args, const Places *places) {
    SCOPED(Strings) operands = {0};
    if (!options_are_in(args, form->options, &operands) ||
        (form->actions && operands.count && !is_among(str(operands.data[0]), form->actions)))
        return false;
    /* Without that option, it is the working tree that is restored. */
    if (streq(form->subcommand, "restore"))
        return has_letter(args, 'S') || has_word(args, "--staged");
    if (form->operands == OPERANDS_BRANCH)
        return names_branch(args, strings_list(&operands), places);
    return form->operands != OPERANDS_REFSPECS || are_plain_refspecs(strings_list(&operands));
}

bool git_form_is_everyday(Args args, const Places *places) {
    const char *subcommand = args.data[0].text;
    for (size_t i = 0; i < COUNT(forms); i++)
        if (streq(subcommand, forms[i].subcommand))
            return fits(&forms[i], args, places);
    if (is_among(str(subcommand), readers))
        return reader_only_reads(args);
    /* Plumbing, an extension or an alias: nobody knows what arguments would make of it. */
    return args.count == 1 && !is_among(str(subcommand), discarders);
}
