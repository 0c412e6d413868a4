#include "protocol/policy/inquiry.h"

#include <limits.h>

_Static_assert(PATH_KERNEL == 0 && PATH_LEXICAL == 1 && PATH_ENTRY == 2,
               "inquiry_touched_forms() counts from the first form");

static const char *const unresolved[PATH_FORMS] = {"", "", "", ""};

static void want_path(void *context, const char *path) {
    Inquiry *inquiry = context;
    Str text = {path, strnlen(path, PATH_MAX)};
    if (inquiry->too_many || text.len == PATH_MAX || map_get(&inquiry->forms, text))
        return;
    map_put(&inquiry->forms, text, (void *)unresolved);
    strings_add(&inquiry->paths, path);
    inquiry->bytes += text.len;
    inquiry->too_many =
        inquiry->paths.count > INQUIRY_MAX_PATHS || inquiry->bytes > INQUIRY_MAX_BYTES;
}

static List resolve_path(const void *context, const char *path) {
    return map_get(&((const Inquiry *)context)->forms, str(path));
}

static void want_all(Inquiry *inquiry) {
    const Strings *addresses = &inquiry->path_args.addresses;
    inquiry->too_many = inquiry->path_args.count + addresses->count > PATH_ARGS_MAX;
    path_args_add_readings(&inquiry->path_args, inquiry->subject.cwd);
    VEC_EACH (address, addresses)
        want_path(inquiry, *address);
    VEC_EACH (arg, &inquiry->path_args)
        if (arg->text)
            want_path(inquiry, arg->text);
    for (size_t effect = 0; effect < COUNT(inquiry->profile->rules); effect++)
        VEC_EACH (rule, &inquiry->profile->rules[effect])
            if (!inquiry->too_many)
                rule_paths(*rule, &inquiry->subject, want_path, inquiry);
}

/* An answer of another length is for another question, and leaves every path unresolved. */
static void take_forms(Inquiry *inquiry, List forms) {
    if (list_count(forms) != inquiry->paths.count * PATH_FORMS)
        return;
    for (size_t i = 0; i < inquiry->paths.count; i++)
        map_put(&inquiry->forms, str(inquiry->paths.data[i]), (void *)(forms + i * PATH_FORMS));
}

void inquiry_init(Inquiry *inquiry, const Policy *policy, const ToolCall *call,
                  const Facts *facts) {
    const ServerConfig *server = call->server;
    const Profile *profile =
        profiles_get(policy->profiles, policy->config, policy->site, server, call->tool);
    bool deletion = server->deletes.given
                        ? list_has(strings_list(&server->deletes.names), call->tool)
                        : profile->name.deletes;
    bool own_cwd = call->cwd && call->cwd[0] && !streq(call->cwd, policy->site->workspace);
    *inquiry = (Inquiry){
        .policy = policy,
        .call = call,
        .profile = profile,
        .deletion = deletion,
        .work = RULES_MAX_WORK,
        .subject = {.arguments = call->arguments,
                    .path_args = &inquiry->path_args,
                    .workspace = policy->site->workspace,
                    .home = policy->site->home,
                    .cwd = own_cwd ? call->cwd : NULL,
                    .resolve = resolve_path,
                    .context = inquiry,
                    .work = &inquiry->work,
                    .writing = deletion || !call->read_only,
                    .whole_tree = deletion || (profile->name.moves && !call->read_only)},
    };
    path_args_find(&inquiry->path_args, server, call->arguments);
    want_all(inquiry);
    if (facts)
        take_forms(inquiry, facts->forms);
}

void inquiry_clear(Inquiry *inquiry) {
    path_args_clear(&inquiry->path_args);
    strings_clear(&inquiry->paths);
    map_clear(&inquiry->forms);
}

List inquiry_forms(const Inquiry *inquiry, const PathArg *arg) {
    List forms = arg->text ? resolve_path(inquiry, arg->text) : NULL;
    for (size_t i = 0; forms && i < PATH_FORMS; i++)
        if (forms[i][0] != '/')
            return NULL;
    return forms;
}

bool inquiry_is_ambiguous(const Inquiry *inquiry) {
    VEC_EACH (arg, &inquiry->path_args)
        if (arg->from_cwd)
            return true;
    return false;
}

size_t inquiry_touched_forms(const Inquiry *inquiry) {
    return (inquiry->subject.writing ? PATH_ENTRY : PATH_LEXICAL) + 1;
}
