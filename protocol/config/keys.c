#include "protocol/config/keys.h"

#include "protocol/config/suggest.h"
#include "protocol/json/splice.h"

#include <assert.h>

static bool check_value(const Key *key, const char *label, const Json *value,
                        const Checker *checker);

bool checker_needs(const Checker *checker, const Json *object, const char *label, List keys) {
    LIST_EACH (key, keys)
        if (!json_get(object, key))
            return checker_fail(checker, object, "%s needs \"%s\"", label, key);
    return true;
}

typedef struct Nearest {
    const Key *key;
    size_t distance;
} Nearest;

static void find_nearest(const Key *table, Str name, bool ours_only, Nearest *nearest) {
    for (const Key *key = table; key && key->name; key++) {
        bool foreign = key->shape == SHAPE_IGNORED;
        if (ours_only && foreign)
            continue;
        size_t distance = suggest_distance(name, key->name);
        /* Another program's key is a useful hint only if it was plainly meant. */
        if ((!foreign || distance <= 1) && (!nearest->key || distance < nearest->distance))
            *nearest = (Nearest){key, distance};
    }
}

static const Key *find_in(const Key *table, const Json *name) {
    for (const Key *key = table; key && key->name; key++)
        if (json_string_is(name, key->name))
            return key;
    return NULL;
}

static const Key *find_key(const Key *object, const Json *name) {
    const Key *key = find_in(object->inner, name);
    return key ? key : find_in(object->more, name);
}

bool key_is_read(const Key *object, const Json *name) {
    const Key *key = find_key(object, name);
    return key && key->shape != SHAPE_IGNORED;
}

bool key_is_note(const Json *name) {
    return word_index(name, LIST("//", "$schema", "_comment", "$comment", "comment", "description"),
                      -1) >= 0;
}

static bool is_open(const Key *key, const Json *object) {
    JSON_EACH_MEMBER (name, value, object) {
        const Key *member = find_key(key, name);
        if (member && member->flags & KEY_MARKS)
            return true;
    }
    return key->flags & KEY_OPEN;
}

/* Other programs add keys with each release. In their objects, only a near miss is a mistake. */
static bool check_unknown(const Key *object, const char *label, const Json *name, bool open,
                          const Checker *checker) {
    SCOPED(Buf) scratch = {0};
    Str spelt = json_string(name, &scratch);
    Nearest nearest = {0};
    find_nearest(object->inner, spelt, open, &nearest);
    find_nearest(object->more, spelt, open, &nearest);
    assert(nearest.key);
    if (open && nearest.distance > MIN(spelt.len / 4, 2))
        return true;
    for (const Key *section = object->inner; section && section->name; section++)
        if (section->shape == SHAPE_OBJECT && nearest.distance > 2 && find_key(section, name))
            return checker_fail(checker, name,
                                "unknown key %.*s in %s; did you mean it inside \"%s\"?",
                                QUOTED(name), label, section->name);
    AUTO_FREE char *hint = suggest_hint(spelt, nearest.key->name);
    return checker_fail(checker, name, "unknown key %.*s in %s; %s", QUOTED(name), label, hint);
}

static bool check_object(const Key *key, const char *label, const Json *object,
                         const Checker *checker) {
    bool open = is_open(key, object);
    JSON_EACH_MEMBER (name, value, object) {
        const Key *member = find_key(key, name);
        if (member) {
            AUTO_FREE char *quoted = xprintf("\"%s\"", member->name);
            if (!check_value(member, quoted, value, checker))
                return false;
        } else if (!key_is_note(name) && !check_unknown(key, label, name, open, checker)) {
            return false;
        }
    }
    return true;
}

static bool check_map(const Key *key, const Json *map, const Checker *checker) {
    JSON_EACH_MEMBER (name, value, map) {
        AUTO_FREE char *text = json_cstring(name);
        AUTO_FREE char *quoted = xprintf("%.*s", QUOTED(name));
        if (!text || !*text)
            return checker_fail(checker, name,
                                "a name cannot be empty, or hold a NUL or half a "
                                "surrogate pair");
        if (!check_value(key->inner, quoted, value, checker))
            return false;
    }
    return true;
}

static bool check_list(const Key *key, const char *label, const Json *list,
                       const Checker *checker) {
    AUTO_FREE char *each = xprintf("each element of %s", label);
    JSON_EACH (item, list)
        if (!check_value(key->inner, each, item, checker))
            return false;
    return true;
}

static bool check_text(const Key *key, const char *label, const Json *value,
                       const Checker *checker) {
    AUTO_FREE char *text = json_cstring(value);
    if (!text)
        return checker_fail(checker, value, "%s cannot hold a NUL or half a surrogate pair", label);
    if (key->flags & KEY_FILLED && !*text)
        return checker_fail(checker, value, "%s cannot be empty", label);
    if (key->max > 0 && (double)strlen(text) > key->max)
        return checker_fail(checker, value, "%s is longer than %.0f bytes", label, key->max);
    return true;
}

static bool check_word(const Key *key, const char *label, const Json *value,
                       const Checker *checker) {
    SCOPED(Buf) choices = {0};
    if (word_index(value, key->words, -1) >= 0)
        return true;
    for (size_t i = 0; key->words[i]; i++)
        buf_printf(&choices, "%s\"%s\"",
                   !i                  ? ""
                   : key->words[i + 1] ? ", "
                                       : " or ",
                   key->words[i]);
    return checker_fail(checker, value, "%s must be %s, not %.*s", label, buf_text(&choices),
                        QUOTED(value));
}

static bool check_number(const Key *key, const char *label, const Json *value,
                         const Checker *checker) {
    double number = json_double(value, -1);
    bool count = key->shape == SHAPE_COUNT;
    if (number >= key->min && number <= key->max && (!count || json_is_integer(value)))
        return true;
    return checker_fail(checker, value, "%s must be %s from %.10g to %.10g, not %.*s", label,
                        count ? "a whole number" : "a number of seconds", key->min, key->max,
                        QUOTED(value));
}

/* NULL if the value has the right type, or else what it should be. */
static const char *type_wanted(const Key *key, const Json *value) {
    switch (key->shape) {
    case SHAPE_BOOL:
        return value->type == JSON_BOOL ? NULL : "true or false";
    case SHAPE_TEXT:
    case SHAPE_WORD:
        return value->type == JSON_STRING ? NULL : "a string";
    case SHAPE_SCALAR:
        return value->type == JSON_STRING || value->type == JSON_NUMBER || value->type == JSON_BOOL
                   ? NULL
                   : "a string";
    case SHAPE_SECONDS:
        return value->type == JSON_NUMBER ? NULL : "a number of seconds";
    case SHAPE_COUNT:
        return value->type == JSON_NUMBER ? NULL : "a whole number";
    case SHAPE_LIST:
        return value->type == JSON_ARRAY ? NULL : "a list in [ ]";
    case SHAPE_MAP:
    case SHAPE_OBJECT:
        if (value->type == JSON_OBJECT)
            return NULL;
        return key->flags & KEY_OR_FALSE ? "an object in { }, or false" : "an object in { }";
    default:
        return NULL;
    }
}

static bool check_shape(const Key *key, const char *label, const Json *value,
                        const Checker *checker) {
    switch (key->shape) {
    case SHAPE_TEXT:
    case SHAPE_SCALAR:
        return value->type != JSON_STRING || check_text(key, label, value, checker);
    case SHAPE_WORD:
        return check_word(key, label, value, checker);
    case SHAPE_SECONDS:
    case SHAPE_COUNT:
        return check_number(key, label, value, checker);
    case SHAPE_LIST:
    case SHAPE_MAP:
        if (key->max > 0 && value->count > key->max)
            return checker_fail(checker, value, "%s has more than %.0f entries", label, key->max);
        return key->shape == SHAPE_MAP ? check_map(key, value, checker)
                                       : check_list(key, label, value, checker);
    case SHAPE_OBJECT:
        return check_object(key, label, value, checker);
    default:
        return true;
    }
}

static bool check_value(const Key *key, const char *label, const Json *value,
                        const Checker *checker) {
    if ((key->flags & KEY_OR_NULL && value->type == JSON_NULL) ||
        (key->flags & KEY_OR_FALSE && value->type == JSON_BOOL))
        return true;
    /* The type alone is named, because the value may be a secret. */
    const char *wanted = type_wanted(key, value);
    if (wanted)
        return checker_fail(checker, value, "%s must be %s; found: %s", label, wanted,
                            json_type_name(value->type));
    return check_shape(key, label, value, checker) && (!key->check || key->check(checker, value));
}

bool key_check(const Key *key, const Json *value, const Checker *checker) {
    return check_value(key, key->name, value, checker);
}

void key_copy(Buf *out, const Key *key, const Json *value, bool with_private) {
    if (key->shape == SHAPE_LIST) {
        buf_putc(out, '[');
        JSON_EACH (item, value) {
            json_put_comma(out);
            key_copy(out, key->inner, item, with_private);
        }
        buf_putc(out, ']');
        return;
    }
    if (value->type != JSON_OBJECT || key->shape == SHAPE_ANY) {
        json_put_compact(out, value);
        return;
    }
    unsigned left_out = KEY_APART | (with_private ? 0 : KEY_PRIVATE);
    buf_putc(out, '{');
    JSON_EACH_MEMBER (name, inner, value) {
        const Key *member = key->shape == SHAPE_MAP ? key->inner : find_key(key, name);
        /* In a map, null stays: it takes away what an outer block set. */
        if (!member || member->shape == SHAPE_IGNORED || member->flags & left_out ||
            (inner->type == JSON_NULL && key->shape != SHAPE_MAP))
            continue;
        json_put_comma(out);
        buf_put(out, json_raw(name));
        buf_putc(out, ':');
        if (member->flags & KEY_BLANKED && !with_private)
            buf_puts(out, "\"\"");
        else
            key_copy(out, member, inner, with_private);
    }
    buf_putc(out, '}');
}
