#include "protocol/policy/policy_eval.h"

#include <limits.h>

_Static_assert(PATH_KERNEL == 0 && PATH_LEXICAL == 1 && PATH_ENTRY == 2,
               "policy_eval_touched_forms() counts from the first form");

static const char *const unresolved[PATH_FORMS] = {"", "", "", ""};

static void want_path(void *context, const char *path) {
    PolicyEval *eval = context;
    Str text = {path, strnlen(path, PATH_MAX)};
    if (eval->too_many || text.len == PATH_MAX || map_get(&eval->forms, text))
        return;
    map_put(&eval->forms, text, (void *)unresolved);
    strings_add(&eval->paths, path);
    eval->bytes += text.len;
    eval->too_many =
        eval->paths.count > POLICY_EVAL_MAX_PATHS || eval->bytes > POLICY_EVAL_MAX_BYTES;
}

static List resolve_path(const void *context, const char *path) {
    return map_get(&((const PolicyEval *)context)->forms, str(path));
}

static void want_all(PolicyEval *eval) {
    const Strings *addresses = &eval->path_args.addresses;
    eval->too_many = eval->path_args.count + addresses->count > PATH_ARGS_MAX;
    path_args_add_readings(&eval->path_args, eval->subject.cwd);
    VEC_EACH (address, addresses)
        want_path(eval, *address);
    VEC_EACH (arg, &eval->path_args)
        if (arg->text)
            want_path(eval, arg->text);
    for (size_t effect = 0; effect < COUNT(eval->profile->rules); effect++)
        VEC_EACH (rule, &eval->profile->rules[effect])
            if (!eval->too_many)
                rule_paths(*rule, &eval->subject, want_path, eval);
    /* Last, and they never make a call too large. */
    const bool too_many = eval->too_many;
    VEC_EACH (rule, &eval->profile->observed)
        if (!eval->too_many)
            rule_paths(*rule, &eval->subject, want_path, eval);
    eval->too_many = too_many;
}

/* An answer of another length is for another question, and leaves every path unresolved. */
static void take_forms(PolicyEval *eval, List forms) {
    if (list_count(forms) != eval->paths.count * PATH_FORMS)
        return;
    for (size_t i = 0; i < eval->paths.count; i++)
        map_put(&eval->forms, str(eval->paths.data[i]), (void *)(forms + i * PATH_FORMS));
}

void policy_eval_init(PolicyEval *eval, const Policy *policy, const ToolCall *call,
                      const Facts *facts) {
    const ServerConfig *server = call->server;
    const Profile *profile =
        profiles_get(policy->profiles, policy->config, policy->ctx, server, call->tool);
    bool deletion = server->deletes.given
                        ? list_has(strings_list(&server->deletes.names), call->tool)
                        : profile->name.deletes;
    bool own_cwd = call->cwd && call->cwd[0] && !streq(call->cwd, policy->ctx->workspace);
    *eval = (PolicyEval){
        .policy = policy,
        .call = call,
        .profile = profile,
        .deletion = deletion,
        .work = RULES_MAX_WORK,
        .subject = {.arguments = call->arguments,
                    .path_args = &eval->path_args,
                    .workspace = policy->ctx->workspace,
                    .home = policy->ctx->home,
                    .cwd = own_cwd ? call->cwd : NULL,
                    .resolve = resolve_path,
                    .context = eval,
                    .work = &eval->work,
                    .writing = deletion || !call->read_only,
                    .whole_tree = deletion || (profile->name.moves && !call->read_only)},
    };
    path_args_find(&eval->path_args, server, call->arguments);
    want_all(eval);
    if (facts)
        take_forms(eval, facts->forms);
}

void policy_eval_clear(PolicyEval *eval) {
    path_args_clear(&eval->path_args);
    strings_clear(&eval->paths);
    map_clear(&eval->forms);
}

List policy_eval_forms(const PolicyEval *eval, const PathArg *arg) {
    List forms = arg->text ? resolve_path(eval, arg->text) : NULL;
    for (size_t i = 0; forms && i < PATH_FORMS; i++)
        if (forms[i][0] != '/')
            return NULL;
    return forms;
}

bool policy_eval_is_ambiguous(const PolicyEval *eval) {
    VEC_EACH (arg, &eval->path_args)
        if (arg->from_cwd)
            return true;
    return false;
}

size_t policy_eval_touched_forms(const PolicyEval *eval) {
    return (eval->subject.writing ? PATH_ENTRY : PATH_LEXICAL) + 1;
}
