/* Checking the files, and choosing the parts of them that apply to a workspace. */
#include "protocol/config/config_file.h"

#include "protocol/config/guardrails.h"
#include "protocol/config/protect.h"
#include "protocol/json/splice.h"

static void blocks_clear(Blocks *blocks) {
    vec_clear(blocks);
}
DEFINE_SCOPED(Blocks, blocks_clear)

static void find_blocks(ConfigFile *file) {
    const Json *root = file->config.root;
    if (root)
        vec_push(&file->blocks, (Block){&config_layout, root});
    JSON_EACH_MEMBER (folder, value, json_get(root, "projects"))
        vec_push(&file->blocks, (Block){&project_layout, value, folder});
    JSON_EACH_MEMBER (folder, value, json_get(root, "workspaces"))
        vec_push(&file->blocks, (Block){&block_layout, value, folder});
}

/* A key of the block's own section, or else of the top level's. */
static const Json *inherited(const ConfigFile *file, const Json *block, const char *section,
                             const char *key) {
    const Json *own = json_get(json_get(block, section), key);
    return own ? own : json_get(json_get(file->config.root, section), key);
}

static bool check_complete(const ConfigFile *file, const Json *block, Error *error) {
    const Json *mode = json_get(json_get(block, "permissions"), "mode");
    const Json *review = json_get(block, "review");
    if (json_string_is(mode, "full") &&
        !json_is_true(inherited(file, block, "permissions", "acceptRisk")))
        return source_fail(&file->config, mode, error,
                           "mode \"full\" runs calls without asking, so it needs "
                           "\"acceptRisk\": true beside it");
    LIST_EACH (key, LIST("baseUrl", "model"))
        if (review && !inherited(file, block, "review", key))
            return source_fail(&file->config, review, error, "\"review\" needs \"%s\"", key);
    return true;
}

static bool check_blocks(const ConfigFile *file, Error *error) {
    VEC_EACH (block, &file->blocks) {
        for (size_t i = 0; i < GUARDRAIL_FILES; i++)
            if (!guardrails_check(&file->guardrails[i], &file->config, block->value, error))
                return false;
        if (!check_complete(file, block->value, error))
            return false;
    }
    return true;
}

static bool check_source(const Source *source, const Key *layout, Error *error) {
    return !source->root || key_check(layout, source->root, &(Checker){source, error});
}

bool config_file_check(ConfigFile *file, Error *error) {
    for (size_t i = 0; i < GUARDRAIL_FILES; i++)
        if (!check_source(&file->guardrails[i], &guardrails_layout, error))
            return guardrails_refuse(error);
    if (!check_source(&file->config, &config_layout, error))
        return false;
    find_blocks(file);
    return check_blocks(file, error);
}

ConfigFile *config_file_load(const char *path, bool optional, Error *error) {
    AUTO(ConfigFile) *file = config_file_read(path, optional, error);
    return file && config_file_check(file, error) ? steal(&file) : NULL;
}

/* The real path of the folder that a block is for. NULL if there is none. */
char *config_folder_resolve(const Json *folder, const char *home) {
    AUTO_FREE char *spelt = json_cstring(folder);
    AUTO_FREE char *path = path_with_home(spelt, home);
    return path[0] == '/' ? realpath(path, NULL) : NULL;
}

static int compare_blocks(const void *left, const void *right) {
    const Block *a = left, *b = right;
    if (a->depth != b->depth)
        return a->depth < b->depth ? -1 : 1;
    return a->value < b->value ? -1 : a->value > b->value;
}

static void choose_blocks(const ConfigFile *file, const char *workspace, const char *home,
                          Blocks *chosen) {
    VEC_EACH (block, &file->blocks) {
        AUTO_FREE char *folder =
            block->folder && *workspace ? config_folder_resolve(block->folder, home) : NULL;
        if (!block->folder)
            vec_push(chosen, *block);
        else if (folder && path_within(workspace, folder))
            vec_push(chosen, *block)->depth = strlen(folder);
    }
    if (chosen->count)
        qsort(chosen->data, chosen->count, sizeof(Block), compare_blocks);
}

/* A protected path in an entry of "workspaces" means the files in that entry's folder, also when a
 * folder below or above it is opened. */
static bool anchor_protected(const ConfigFile *file, const char *workspace, const char *home,
                             Strings *anchored, Error *error) {
    VEC_EACH (block, &file->blocks) {
        const Json *patterns = json_get(json_get(block->value, "permissions"), "protect");
        AUTO_FREE char *folder = block->folder && patterns && *workspace
                                     ? config_folder_resolve(block->folder, home)
                                     : NULL;
        if (!folder || streq(folder, workspace) ||
            !(path_within(folder, workspace) || path_within(workspace, folder)))
            continue;
        JSON_EACH (each, patterns) {
            AUTO_FREE char *pattern = json_cstring(each);
            if (!protect_pattern_anchor(pattern, folder, anchored, error))
                return error_prefix(error, "%s", file->config.path);
        }
    }
    return true;
}

static void put_rules(Buf *plan, const Source *source, const Json *block, bool guardrail) {
    JSON_EACH (rule, json_get(json_get(block, "permissions"), "rules")) {
        AUTO_FREE char *origin =
            xprintf("%s:%zu", basename(source->path), source_line(source, rule));
        json_put_comma(plan);
        buf_putc(plan, '{');
        json_add_text(plan, "origin", origin);
        json_add_bool(plan, "guardrail", guardrail);
        json_put_key(plan, "rule");
        json_put_compact(plan, rule);
        buf_putc(plan, '}');
    }
}

static void put_element(Buf *plan, const Key *layout, const Json *value) {
    if (!value)
        return;
    json_put_comma(plan);
    key_copy(plan, layout, value, true);
}

Config *config_new(const ConfigFile *file, const char *workspace, const char *home, Error *error) {
    SCOPED(Blocks) blocks = {0};
    SCOPED(Buf) plan = {0};
    SCOPED(Strings) anchored = {0};
    choose_blocks(file, workspace, home, &blocks);
    if (!anchor_protected(file, workspace, home, &anchored, error))
        return NULL;

    buf_puts(&plan, "{\"blocks\":[");
    VEC_EACH (block, &blocks)
        put_element(&plan, block->layout, block->value);
    buf_puts(&plan, "],\"guardrails\":[");
    for (size_t i = 0; i < GUARDRAIL_FILES; i++)
        put_element(&plan, &guardrails_layout, file->guardrails[i].root);
    buf_puts(&plan, "],\"rules\":[");
    for (size_t i = 0; i < GUARDRAIL_FILES; i++)
        put_rules(&plan, &file->guardrails[i], file->guardrails[i].root, true);
    VEC_EACH (block, &blocks)
        put_rules(&plan, &file->config, block->value, false);
    buf_putc(&plan, ']');
    json_add_list(&plan, "protect", strings_list(&anchored));
    json_add_list(&plan, "guardrailFiles", strings_list(&file->guardrail_files));
    buf_putc(&plan, '}');

    Config *config = config_receive(buf_str(&plan), error);
    if (!config)
        error_prefix(error, "%s", file->config.path);
    return config;
}
