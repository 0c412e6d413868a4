/*
 * `postern token`: API keys for listeners. A key is shown once. What is saved under its id is
 * {version, id, sha256, user, role?, workspace?, created, expires?}, with times in milliseconds.
 */
#include "protocol/base/clock.h"
#include "protocol/base/digest.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/base/time_parse.h"
#include "protocol/config/config.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/saved.h"
#include "supervisor/cli/verbs.h"

#include <math.h>

#define ID_DIGITS 12
#define SECRET_DIGITS 64
#define MAX_KEYS 10000
#define DAY_S 86400.0
#define LONGEST_LIFE_S (36500 * DAY_S)
#define USUAL_LIFE "90d"

static double read_life_s(const char *text, uint64_t now) {
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1},      {"s", 1},         {"m", 60},         {"h", 3600},
                 {"d", DAY_S}, {"w", 7 * DAY_S}, {"y", 365 * DAY_S}};
    int64_t date_ms;
    if (time_parse_date(text, &date_ms))
        return ((double)date_ms - (double)now) / 1000;

    char *unit;
    double count = strtod(text, &unit);
    for (size_t i = 0; i < COUNT(units); i++)
        if (streq(unit, units[i].name))
            return count * units[i].seconds;
    return 0;
}

/* 0 for never. */
static uint64_t read_expiry(const Options *options, uint64_t now) {
    const char *text = options->expires ? options->expires : USUAL_LIFE;
    if (streq(text, "never"))
        return 0;
    double life_s = read_life_s(text, now);
    if (!(life_s > 0 && life_s <= LONGEST_LIFE_S))
        usage_error(options, "--expires takes a time such as 3600, 12h or 30d, a coming date such "
                             "as 2031-12-31, or never");
    return now + (uint64_t)llround(life_s * 1000);
}

/* When it is, as text. NULL for a time that the key lacks. */
static const char *time_of(Strings *keep, const Json *key, const char *field) {
    if (!json_get(key, field))
        return NULL;
    strings_add(keep, timestamp_format((uint64_t)json_double(json_get(key, field), 0)).text);
    return keep->data[keep->count - 1];
}

static bool has_expired(const Json *key) {
    const Json *expires = json_get(key, "expires");
    return expires && json_double(expires, 0) <= (double)clock_wall_ms();
}

static void add_facts(Buf *out, const char *id, const Json *key) {
    SCOPED(Strings) texts = {0};
    json_add_text(out, "id", id);
    json_add_members(out, key, LIST("version", "id", "sha256", "created", "expires"));
    json_add_text(out, "created", time_of(&texts, key, "created"));
    json_add_text(out, "expires", time_of(&texts, key, "expires"));
    json_add_bool(out, "expired", has_expired(key));
}

static bool change(const Saved *saved, const char *id, const Json *key, Str value, Error *error) {
    SCOPED(Strings) texts = {0};
    link_send(saved->supervisor, key_change, .id = id, .user = member_text(&texts, key, "user"),
              .role = member_text(&texts, key, "role"), .value = value);
    return answer_expect(saved->supervisor, MESSAGE_done, error);
}

static bool has_role(const Config *config, const char *name) {
    VEC_EACH (role, &config->roles)
        if (streq(role->name, name))
            return true;
    return false;
}

/* The role may be meant for one workspace, or be added later, so this only warns. */
static void check_role(const Options *options, const char *workspace) {
    Error error;
    AUTO_FREE char *home = home_choose(&error);
    AUTO_FREE char *path = home ? config_path_choose(options->config, &error) : NULL;
    AUTO(ConfigFile) *file = path ? config_file_load(path, true, &error) : NULL;
    AUTO(Config) *config = file ? config_new(file, workspace ? workspace : "", home, &error) : NULL;
    if (config && !has_role(config, options->role))
        log_line("permissions.roles has no \"%s\"; %s", options->role,
                 config->roles.count
                     ? "until it does, this key may use nothing"
                     : "while it has no roles at all, every key may use every tool");
}

static bool create(const Options *options, const Saved *saved, uint64_t expires, Error *error) {
    char id[ID_DIGITS + 1], secret[SECRET_DIGITS + 1];
    SCOPED(Buf) value = {0};
    SCOPED(Buf) out = {0};
    SCOPED(JsonDoc) doc = {0};
    AUTO_FREE char *workspace = options->workspace ? options_workspace(options, error) : NULL;
    if (options->workspace && !workspace)
        return false;
    random_hex(id, sizeof(id));
    random_hex(secret, sizeof(secret));
    AUTO_FREE char *token = xprintf(API_KEY_PREFIX "%s_%s", id, secret);
    buf_putc(&value, '{');
    json_add_number(&value, "version", API_KEY_VERSION);
    json_add_text(&value, "id", id);
    json_add_text(&value, "sha256", digest_of(str(token)).hex);
    json_add_text(&value, "user", options->user);
    json_add_text(&value, "role", options->role);
    json_add_text(&value, "workspace", workspace);
    json_add_number(&value, "created", clock_wall_ms());
    if (expires)
        json_add_number(&value, "expires", expires);
    buf_putc(&value, '}');
    const Json *key = json_parse(&doc, buf_str(&value), error);
    if (!key || !change(saved, id, key, buf_str(&value), error))
        return false;

    if (options->role)
        check_role(options, workspace);
    if (!options->json) {
        say("%s", token);
        log_line("made the key %s for %s, which expires %s. It is not shown again", id,
                 options->user, expires ? timestamp_format(expires).text : "never");
        return true;
    }
    buf_putc(&out, '{');
    json_add_text(&out, "token", token);
    add_facts(&out, id, key);
    buf_putc(&out, '}');
    print_json(buf_str(&out));
    return true;
}

static void list(const Options *options, const SavedEntries *keys) {
    SCOPED(Buf) out = {0};
    SCOPED(Strings) texts = {0};
    SCOPED(Table) table = {0};
    table_add(&table, LIST("ID", "USER", "ROLE", "EXPIRES", "WORKSPACE"));
    buf_putc(&out, '[');
    VEC_EACH (key, keys) {
        const char *expires = time_of(&texts, key->value, "expires");
        const char *workspace = member_text(&texts, key->value, "workspace");
        table_add(&table, LIST(key->key, member_text(&texts, key->value, "user"),
                               member_text(&texts, key->value, "role"),
                               has_expired(key->value) ? "expired" : expires ?: "never",
                               workspace[0] ? workspace : "any"));
        json_put_comma(&out);
        buf_putc(&out, '{');
        add_facts(&out, key->key, key->value);
        buf_putc(&out, '}');
    }
    buf_putc(&out, ']');
    if (options->json)
        print_json(buf_str(&out));
    else if (keys->count)
        table_print(&table);
    else
        say("There are no API keys.");
}

/* Whoever finds a leaked key has the key itself, which holds its id. */
static char *id_in(const char *word) {
    return starts_with(word, API_KEY_PREFIX)
               ? str_dup(str_head(str(word + strlen(API_KEY_PREFIX)), ID_DIGITS))
               : xstrdup(word);
}

static bool revoke_all(const Saved *saved, const SavedEntries *keys, List words, Error *error) {
    SCOPED(Strings) ids = {0};
    LIST_EACH (word, words)
        strings_add_owned(&ids, id_in(word));
    LIST_EACH (id, strings_list(&ids))
        if (!entries_find(keys, NULL, id))
            return error_set(error,
                             "there is no key %s, so nothing was revoked; `postern token list` "
                             "shows the ids",
                             id);
    LIST_EACH (id, strings_list(&ids)) {
        if (!change(saved, id, entries_find(keys, NULL, id)->value, (Str){0}, error))
            return false;
        say("Revoked %s.", id);
    }
    return true;
}

static int create_main(const Options *given) {
    Options named = *given, *options = &named;
    SCOPED(Saved) saved = {0};
    SCOPED(SavedEntries) keys = {0};
    Error error;
    if (!options->user)
        options->user = options->words[1];
    if (!options->user)
        usage_error(options, "a key needs the name that roles and the log know it by: --user NAME");
    if (!caller_name_valid(options->user) || (options->role && !caller_name_valid(options->role)))
        usage_error(options,
                    "a name takes at most %d bytes, and no control or invisible characters",
                    CALLER_MAX_NAME_BYTES);
    uint64_t expires = read_expiry(options, clock_wall_ms());
    AUTO_FREE char *state_dir = state_dir_choose(options->state_dir, &error);
    bool ok = state_dir && folder_make(state_dir, &error) &&
              saved_open(&saved, options, NULL, &error) &&
              saved_read(&saved, SPACE_KEY, &keys, &error) &&
              (keys.count < MAX_KEYS ||
               error_set(&error, "there are %d keys, which is the limit; revoke some", MAX_KEYS)) &&
              create(options, &saved, expires, &error);
    return ok ? EXIT_SUCCESS : fail(&error);
}

int token_main(const Options *options) {
    SCOPED(Saved) saved = {0};
    SCOPED(SavedEntries) keys = {0};
    Error error;
    const char *action = options->words[0];
    bool alone = options->word_count == 1, revoking = !alone && streq(action, "revoke");
    if (streq(action, "create") && options->word_count <= (options->user ? 1 : 2))
        return create_main(options);
    if (!revoking && !(alone && streq(action, "list")))
        usage_error(options, "usage: postern token create --user NAME, list, or revoke ID...");
    options_limit(options, FLAG_WORKSPACE | (revoking ? 0 : FLAG_JSON));
    if (!saved_open(&saved, options, NULL, &error) ||
        !saved_read(&saved, SPACE_KEY, &keys, &error) ||
        (revoking && !revoke_all(&saved, &keys, options->words + 1, &error)))
        return fail(&error);
    if (!revoking)
        list(options, &keys);
    return EXIT_SUCCESS;
}
