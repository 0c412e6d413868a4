/* The hard limits on path arguments. Their messages name the argument, and never quote it. */
#include "protocol/policy/policy_eval.h"

#include <limits.h>

#define MAX_ROOTS_SHOWN 400

static bool is_within_any(const char *path, List folders) {
    LIST_EACH (folder, folders)
        if (folder[0] == '/' && path_within(path, folder))
            return true;
    return false;
}

static void put_argument(Buf *out, const PolicyEval *eval, const PathArg *arg) {
    size_t position = 0, count = 0;
    VEC_EACH (other, &eval->path_args)
        if (!other->from_cwd && streq(other->key, arg->key)) {
            count++;
            position += other->value <= arg->value;
        }
    if (count > 1)
        buf_printf(out, "Path %zu of %zu in the argument \"", position, count);
    else
        buf_puts(out, "The argument \"");
    buf_put_visible(out, str(arg->key));
    buf_puts(out, "\" ");
}

static void put_folders(Buf *out, List folders) {
    SCOPED(Buf) all = {0};
    LIST_EACH (folder, folders)
        buf_printf(&all, "%s%s", all.len ? ", " : "", folder);
    buf_put_visible(out, all.len ? str_head(buf_str(&all), MAX_ROOTS_SHOWN) : str("none"));
    buf_puts(out, all.len > MAX_ROOTS_SHOWN ? "..." : "");
}

static const char *check_known(const PathArg *arg, List forms, Buf *detail) {
    if (forms)
        return NULL;
    if (!arg->text)
        buf_puts(detail, "must be a string with no NUL, under exactly the name in pathArgs.");
    else if (strlen(arg->text) >= PATH_MAX)
        buf_printf(detail, "is longer than %d bytes.", PATH_MAX - 1);
    else
        buf_puts(detail, "cannot be resolved: it may hold a loop of links, a folder that cannot be "
                         "searched, a name that is too long, ~user or an unusual file: URI.");
    return "a path that cannot be judged";
}

static const char *check_protections(const PolicyEval *eval, List forms, Buf *detail) {
    const Subject *subject = &eval->subject;
    for (size_t i = 0; i < PATH_FORMS; i++) {
        if (i > 0 && streq(forms[i], forms[i - 1]))
            continue;
        const char *limit = protections_check(eval->policy->protections, forms[i], subject->writing,
                                              subject->whole_tree);
        if (!limit)
            continue;
        buf_puts(detail, subject->whole_tree ? "leads there, or to a folder that may hold it."
                                             : "leads there.");
        if (starts_with(limit, "environment files"))
            buf_puts(detail, " The user can open these with permissions.allowEnvFiles.");
        return limit;
    }
    return NULL;
}

/* PATH_SPELT is left out: a root is a real path, and may be reached through a link. */
static const char *check_roots(const PolicyEval *eval, List forms, Buf *detail) {
    const ToolCall *call = eval->call;
    bool writing = eval->subject.writing;
    for (size_t i = 0; i < policy_eval_touched_forms(eval); i++) {
        if (is_within_any(forms[i], call->writable) ||
            (!writing && is_within_any(forms[i], call->roots)))
            continue;
        if (call->agents_own) {
            buf_printf(detail,
                       "leads, once links are followed, outside the workspace. The user can add a "
                       "folder to commands.sandbox.%s.",
                       writing ? "write" : "read");
            return "outside the workspace";
        }
        if (is_within_any(forms[i], call->roots)) {
            buf_puts(detail, "lies in a folder that this server may only read, and this tool may "
                             "write. The user can add the folder to the server's sandbox.write, "
                             "or the tool to its readOnly.");
            return "outside the server's writable roots";
        }
        buf_puts(detail, "leads, once links are followed, outside this server's roots (");
        put_folders(detail, call->roots);
        buf_printf(detail, "). The user can add a folder to the server's sandbox.%s.",
                   writing ? "write" : "read");
        return "outside the server's roots";
    }
    return NULL;
}

static const char *check_argument(const PolicyEval *eval, const PathArg *arg, Buf *detail) {
    List forms = policy_eval_forms(eval, arg);
    const char *limit = check_known(arg, forms, detail);
    if (!limit)
        limit = check_protections(eval, forms, detail);
    if (!limit)
        limit = check_roots(eval, forms, detail);
    if (!limit && arg->climbs_out) {
        buf_puts(detail, "names another file to a server that does not know ~ or file: URIs. Write "
                         "it without \"..\".");
        limit = "a path that cannot be judged";
    }
    return limit;
}

/* A server may open "http://a/b" as a relative path, and a link named "http:" leads anywhere. */
static bool addresses_are_plain(const PolicyEval *eval) {
    VEC_EACH (address, &eval->path_args.addresses) {
        List forms = policy_eval_forms(eval, &(PathArg){.text = *address});
        if (!forms || !streq(forms[PATH_KERNEL], forms[PATH_SPELT]))
            return false;
    }
    return true;
}

const char *limits_check(const PolicyEval *eval, Buf *detail) {
    if (eval->too_many) {
        buf_printf(detail,
                   "A call may have %d path arguments and, with the paths in its rules, %d "
                   "different paths of %zu MiB in all. Split it into smaller calls.",
                   PATH_ARGS_MAX, POLICY_EVAL_MAX_PATHS, POLICY_EVAL_MAX_BYTES / MIB);
        return "too many paths";
    }
    VEC_EACH (arg, &eval->path_args) {
        SCOPED(Buf) trouble = {0};
        const char *limit = check_argument(eval, arg, &trouble);
        if (!limit)
            continue;
        put_argument(detail, eval, arg);
        buf_put(detail, buf_str(&trouble));
        if (policy_eval_is_ambiguous(eval))
            buf_puts(detail, " " AMBIGUOUS_PATH);
        if (!eval->call->server->path_args.given)
            buf_puts(detail, " If it is no local path, the user can set the server's pathArgs.");
        return limit;
    }
    if (!addresses_are_plain(eval)) {
        buf_puts(detail,
                 "A path argument holds a URI or ~ which, read as a relative path, is too long "
                 "or goes through a link. If that argument is no local path, the user can "
                 "set the server's pathArgs.");
        return "a path that cannot be judged";
    }
    return NULL;
}
