/* Checking the files, and choosing the parts of them that apply to a workspace. */
#include "protocol/config/config_file.h"

#include "protocol/config/forward.h"
#include "protocol/config/guardrails.h"
#include "protocol/config/protect.h"
#include "protocol/config/restrictions.h"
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

static bool check_complete(const ConfigFile *file, const Source *source, const Json *block,
                           Error *error) {
    const Json *mode = json_get(json_get(block, "permissions"), "mode");
    const Json *review = json_get(block, "review");
    if (json_string_is(mode, "full") &&
        !json_is_true(inherited(file, block, "permissions", "acceptRisk")))
        return source_fail(source, mode, error,
                           "mode \"full\" runs calls without asking, so it needs "
                           "\"acceptRisk\": true beside it");
    LIST_EACH (key, LIST("baseUrl", "model"))
        if (review && !inherited(file, block, "review", key))
            return source_fail(source, review, error, "\"review\" needs \"%s\"", key);
    return true;
}

static bool check_block(const ConfigFile *file, const Source *source, const Json *block,
                        Error *error) {
    VEC_EACH (guardrails, &file->guardrails)
        if (!guardrails_check(guardrails, source, block, error))
            return false;
    return check_complete(file, source, block, error);
}

static bool check_blocks(const ConfigFile *file, Error *error) {
    VEC_EACH (block, &file->blocks)
        if (!check_block(file, &file->config, block->value, error))
            return false;
    return true;
}

static bool check_source(const Source *source, const Key *layout, Error *error) {
    return !source->root || key_check(layout, source->root, &(Checker){source, error});
}

static const Json *collectors_of(const Source *source) {
    return json_get(json_get(source->root, "audit"), "forward");
}

/* A collector's name keeps its place in the log, so no file may take over another's. */
static bool check_collectors(const ConfigFile *file, Error *error) {
    SCOPED(Map) owners = {0};
    SCOPED(Buf) scratch = {0};
    for (size_t i = file->guardrails.count + 1; i-- > 0;) {
        const Source *source = config_file_source(file, i);
        JSON_EACH_MEMBER (name, entry, collectors_of(source)) {
            const char *owner = map_put(&owners, json_string(name, &scratch), source->path);
            if (owner)
                return source_fail(source, name, error, "%s already has a collector named %.*s",
                                   owner, QUOTED(name));
            if (owners.count > MAX_COLLECTORS)
                return source_fail(source, name, error,
                                   "with the guardrails' there are more than %d collectors",
                                   MAX_COLLECTORS);
        }
    }
    return true;
}

bool config_file_check(ConfigFile *file, Error *error) {
    VEC_EACH (guardrails, &file->guardrails)
        if (!check_source(guardrails, &guardrails_layout, error))
            return guardrails_refuse(error);
    if (!check_source(&file->config, &config_layout, error))
        return false;
    find_blocks(file);
    return check_collectors(file, error) && check_blocks(file, error);
}

bool config_file_add_project(ConfigFile *file, const char *workspace, Str text,
                             bool only_restrictions, Error *error) {
    AUTO_FREE char *path = path_join(workspace, PROJECT_FILE);
    Source *project = &file->project;
    file->only_restrictions = only_restrictions;
    return source_parse(project, path, text, error) &&
           check_source(project, &project_file_layout, error) &&
           (only_restrictions || check_block(file, project, project->root, error));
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

static void put_rules(Buf *plan, const ConfigFile *file, const Source *source, const Json *block) {
    const bool guardrail = source != &file->config && source != &file->project;
    JSON_EACH (rule, json_get(json_get(block, "permissions"), "rules")) {
        if (source == &file->project && file->only_restrictions && !rule_is_restriction(rule))
            continue;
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

static void put_audit(Buf *plan, const ConfigFile *file) {
    json_open(plan, "audit", '{');
    json_add_members(plan, json_get(file->config.root, "audit"), LIST("forward"));
    SCOPED(Buf) all = {0};
    buf_putc(&all, '{');
    VEC_EACH (guardrails, &file->guardrails)
        json_add_members(&all, collectors_of(guardrails), NULL);
    if (all.len > strlen("{")) {
        json_add_raw(plan, "required", buf_str(&all));
        buf_putc(plan, '}');
    }
    json_add_members(&all, collectors_of(&file->config), NULL);
    buf_putc(&all, '}');
    if (all.len > strlen("{}"))
        json_add_raw(plan, "forward", buf_str(&all));
    buf_putc(plan, '}');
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
    if (file->only_restrictions)
        restrictions_put(&plan, file->project.root, &blocks);
    else
        put_element(&plan, &project_file_layout, file->project.root);
    buf_puts(&plan, "],\"guardrails\":[");
    VEC_EACH (guardrails, &file->guardrails)
        put_element(&plan, &guardrails_layout, guardrails->root);
    buf_puts(&plan, "],\"rules\":[");
    VEC_EACH (guardrails, &file->guardrails)
        put_rules(&plan, file, guardrails, guardrails->root);
    VEC_EACH (block, &blocks)
        put_rules(&plan, file, &file->config, block->value);
    put_rules(&plan, file, &file->project, file->project.root);
    buf_putc(&plan, ']');
    put_audit(&plan, file);
    json_add_list(&plan, "protect", strings_list(&anchored));
    json_add_list(&plan, "guardrailFiles", strings_list(&file->guardrail_files));
    buf_putc(&plan, '}');

    Config *config = config_receive(buf_str(&plan), error);
    if (!config)
        error_prefix(error, "%s", file->config.path);
    return config;
}
