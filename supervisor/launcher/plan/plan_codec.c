#include "supervisor/launcher/plan/plan_codec.h"

#include <assert.h>

/* Each field of a Plan but `launch` and `bounds`, which the reader has. */
/* clang-format off */
#define PLAN_FIELDS(FIELD)                                                                         \
    FIELD(program) FIELD(user_home) FIELD(home) FIELD(read) FIELD(write) FIELD(links)              \
    FIELD(targets) FIELD(caches) FIELD(runtimes) FIELD(alias_sources) FIELD(alias_places)          \
    FIELD(hidden_globs) FIELD(readonly_globs) FIELD(mask_shapes)                                   \
    FIELD(hidden) FIELD(readonly) FIELD(sealed) FIELD(unsealed) FIELD(pinned) FIELD(absent)        \
    FIELD(below) FIELD(withheld) FIELD(own_shown) FIELD(patterns) FIELD(secrets) FIELD(env)        \
    FIELD(repository) FIELD(around) FIELD(git_folder) FIELD(file_names) FIELD(file_texts)          \
    FIELD(git_names) FIELD(git_targets) FIELD(guarded)
/* clang-format on */

#define SAME_FIELD(name) __typeof__((Plan){0}.name) name;
static_assert(sizeof(Plan) ==
                  sizeof(struct {SAME_FIELD(launch) SAME_FIELD(bounds) PLAN_FIELDS(SAME_FIELD)}),
              "a field of Plan is missing from PLAN_FIELDS");

void pack_bytes(Buf *out, Str bytes) {
    buf_put(out, (Str){(const char *)&bytes.len, sizeof(bytes.len)});
    buf_put(out, bytes);
}

bool unpack_bytes(Str *in, Buf *bytes) {
    size_t length;
    if (in->len < sizeof(length))
        return false;
    memcpy(&length, in->data, sizeof(length));
    const Str rest = {in->data + sizeof(length), in->len - sizeof(length)};
    if (length > rest.len)
        return false;
    buf_put(bytes, (Str){rest.data, length});
    *in = (Str){rest.data + length, rest.len - length};
    return true;
}

void pack_strings(Buf *out, const Strings *strings) {
    SCOPED(Buf) all = {0};
    LIST_EACH (text, strings_list(strings))
        buf_put(&all, (Str){text, strlen(text) + 1});
    pack_bytes(out, buf_str(&all));
}

bool unpack_strings(Str *in, Strings *strings) {
    SCOPED(Buf) all = {0};
    if (!unpack_bytes(in, &all))
        return false;
    for (size_t at = 0; at < all.len; at += strlen(all.data + at) + 1)
        strings_add(strings, all.data + at);
    return true;
}

static void pack_buf(Buf *out, const Buf *buf) {
    pack_bytes(out, buf_str(buf));
}

/* With its NUL, which tells "" from NULL. */
static void pack_text(Buf *out, char *const *text) {
    pack_bytes(out, (Str){*text, *text ? strlen(*text) + 1 : 0});
}

static bool unpack_text(Str *in, char **text) {
    SCOPED(Buf) bytes = {0};
    const bool whole = unpack_bytes(in, &bytes);
    *text = bytes.len ? buf_take(&bytes) : NULL;
    return whole;
}

void plan_encode(Buf *out, const Plan *plan) {
#define PACK(name)                                                                                 \
    _Generic(plan->name, char *: pack_text, Strings: pack_strings, Buf: pack_buf)(out, &plan->name);
    PLAN_FIELDS(PACK)
}

/* The launcher makes these outside the sandbox, with its own rights. */
static bool are_names(const Strings *names) {
    LIST_EACH (name, strings_list(names))
        if (strchr(name, '/'))
            return false;
    return true;
}

bool plan_decode(Plan *plan, const LaunchSpec *launch, Str *in) {
    bool whole = true;
#define UNPACK(name)                                                                               \
    whole &= _Generic(plan->name, char *: unpack_text, Strings: unpack_strings, Buf: unpack_bytes)( \
        in, &plan->name);
    PLAN_FIELDS(UNPACK)
    plan->launch = launch;
    plan->bounds = (Bounds){launch->workspace, plan->user_home};
    return whole && plan->program && plan->user_home && plan->links.count == plan->targets.count &&
           plan->hidden.count == plan->mask_shapes.count &&
           plan->absent.count == plan->below.count &&
           plan->file_names.count == plan->file_texts.count &&
           plan->git_names.count == plan->git_targets.count && are_names(&plan->git_names) &&
           plan->alias_sources.count == plan->alias_places.count;
}
