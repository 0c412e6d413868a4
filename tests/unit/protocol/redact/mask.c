#include "protocol/redact/mask.h"

#include "protocol/base/base64.h"
#include "protocol/config/credentials.h"
#include "protocol/json/splice.h"
#include "protocol/redact/redact.h"
#include "tests/unit/unit.h"

#define KEY "plum-walrus-0451"
#define RANDOM "9f8a7B6c5d4E3f2a1b0C9d8e"

static Masker *masker_of(List secrets) {
    Masker *masker = masker_new();
    LIST_EACH (secret, secrets) {
        AUTO_FREE char *fingerprints = mask_fingerprints(str(secret));
        assert_null(strstr(fingerprints, secret));
        masker_add(masker, fingerprints);
    }
    return masker;
}

static void check(const char *secret, const char *json, const char *expected) {
    AUTO(Masker) *masker = masker_of(LIST(secret));
    SCOPED(Buf) text = {0};
    buf_puts(&text, json);
    assert_int_equal(mask_json_from(masker, &text, 0) > 0, !streq(json, expected));
    assert_string_equal(buf_text(&text), expected);
}

TEST(only_the_secret_changes) {
    check(KEY, "{ \"n\":1.50, \"a\":\"\\u0041x" KEY "y\\/\"}",
          "{ \"n\":1.50, \"a\":\"\\u0041x[redacted]y\\/\"}");
    check(KEY, "\"plum-walrus-0452 lum-walrus-0451\"", "\"plum-walrus-0452 lum-walrus-0451\"");
    check(KEY, "{\"" KEY "\" :1,\"[redacted]\":2}", "{\"[redacted] #1\" :1,\"[redacted]\":2}");
    check("4815162342108", "[-14815162342108.5,7]", "[\"[redacted]\",7]");
    check("nutmeg-4451", "\"a\\nutmeg-4451\"", "\"a[redacted]\"");
    check("abab1abab", "\"abab1abab1abab.\"", "\"[redacted].\"");
}

TEST(spellings_of_real_libraries) {
    LIST_EACH (json, LIST("\"p/é \\\"<&+😀9\"", "\"p\\/\\u00e9 \\\"<&+\\ud83d\\ude009\"",
                          "\"p/é \\\"\\u003c\\u0026+😀9\"",
                          "\"p/\\u00E9 \\u0022\\u003C\\u0026\\u002B\\uD83D\\uDE009\"",
                          "\"p/\\\\u00e9 \\\\\\\"<&+\\\\ud83d\\\\ude009\"",
                          "\"p\\\\/\\\\u00e9 \\\\\\\"<&+\\\\ud83d\\\\ude009\"",
                          "\"p%2F%C3%A9%20%22%3C%26%2B%F0%9F%98%809\"",
                          "\"p%2f%c3%a9+%22%3c%26%2b%f0%9f%98%809\"", "\"p/é &quot;&lt;&amp;+😀9\""))
        check("p/é \"<&+😀9", json, "\"[redacted]\"");
}

TEST(a_cut_leaves_no_part) {
    AUTO(Masker) *masker = masker_of(LIST(KEY));
    Str text = str("abc" KEY "def");
    for (size_t max = 0; max <= text.len; max++) {
        size_t expected = max > 3 && max < 3 + strlen(KEY) ? 3 : max;
        assert_int_equal(mask_safe_head(masker, text, max).len, expected);
        assert_int_equal(mask_safe_tail(masker, text, max).len, expected);
    }
}

static unsigned seed = 20260728;

static size_t below(size_t bound) {
    return (size_t)rand_r(&seed) * bound / ((size_t)RAND_MAX + 1);
}

static void put_random(Buf *out, size_t characters, bool plain) {
    static const char *const odd[] = {"\"", "\\", "/", "\n", " ", "%", "+", "&", "é", "😀", ":"};
    while (characters-- > 0) {
        if (!plain && below(4) == 0)
            buf_puts(out, odd[below(COUNT(odd))]);
        else
            buf_putc(out, "abcdefnrtuXYZ0123456789-_"[below(25)]);
    }
}

/* Puts it into JSON, `layers` times over. */
static void wrap(Buf *text, size_t layers) {
    while (layers-- > 0) {
        Buf quoted = {0};
        json_put_string(&quoted, buf_str(text));
        buf_clear(text);
        *text = quoted;
    }
}

static void unwrap(Buf *text, size_t layers) {
    while (layers-- > 0) {
        SCOPED(JsonDoc) doc = {0};
        SCOPED(Buf) scratch = {0};
        const Json *root = json_parse_copy(&doc, buf_str(text), IGNORE_ERROR);
        assert_true(json_is(root, JSON_STRING));
        buf_resize(text, 0);
        buf_put(text, json_string(root, &scratch));
    }
}

static void check_in_text(const Masker *masker, Str before, Str secret, Str after) {
    SCOPED(Buf) text = {0};
    AUTO_FREE char *expected =
        xprintf("%.*s" REDACTED "%.*s", STR_FORMAT(before), STR_FORMAT(after));
    size_t layers = 1 + below(3);
    buf_printf(&text, "%.*s%.*s%.*s", STR_FORMAT(before), STR_FORMAT(secret), STR_FORMAT(after));
    wrap(&text, layers);
    assert_int_equal(mask_json_from(masker, &text, 0), 1);
    unwrap(&text, layers);
    assert_string_equal(buf_text(&text), expected);
}

static void check_in_base64(const Masker *masker, Str before, Str secret, Str after) {
    SCOPED(Buf) bytes = {0};
    SCOPED(Buf) text = {0};
    buf_printf(&bytes, "%.*s%.*s%.*s", STR_FORMAT(before), STR_FORMAT(secret), STR_FORMAT(after));
    base64_put(&text, buf_str(&bytes));
    wrap(&text, 1);
    assert_int_equal(mask_json_from(masker, &text, 0), 1);
    unwrap(&text, 1);
    assert_true(base64_read(buf_str(&text), &bytes));
    assert_int_equal(bytes.len, before.len + secret.len + after.len);
    assert_memory_equal(bytes.data, before.data, before.len);
    assert_true(strspn(bytes.data + before.len + 1, "*") >= secret.len - 2);
    assert_memory_equal(bytes.data + before.len + secret.len, after.data, after.len);
}

TEST(any_secret_at_any_place_and_nothing_else) {
    for (int round = 0; round < 60; round++) {
        SCOPED(Strings) secrets = {0};
        for (int count = 0; count <= round % 5; count++) {
            Buf secret = {0};
            put_random(&secret, (round % 2 ? MASK_MIN_SECRET : 32) + below(30), below(2));
            buf_putc(&secret, 'Q');
            strings_add_owned(&secrets, buf_take(&secret));
        }
        AUTO(Masker) *masker = masker_of(strings_list(&secrets));
        for (int turn = 0; turn < 40; turn++) {
            SCOPED(Buf) before = {0};
            SCOPED(Buf) after = {0};
            Str secret = str(secrets.data[below(secrets.count)]);
            put_random(&before, below(150), false);
            buf_putc(&before, '.');
            buf_putc(&after, '.');
            put_random(&after, below(2) * below(150), false);
            check_in_text(masker, buf_str(&before), secret, buf_str(&after));
            check_in_base64(masker, buf_str(&before), secret, buf_str(&after));

            size_t changed = before.len + below(secret.len);
            buf_put(&before, secret);
            if ((unsigned char)before.data[changed] >= 0x80)
                continue;
            before.data[changed] = '#';
            wrap(&before, 1);
            assert_int_equal(mask_json_from(masker, &before, 0), 0);
        }
    }
}

static void check_found(const Strings *found, const char *input, const char *expected) {
    if (expected ? !list_has(strings_list(found), expected) : found->count > 0)
        fail_msg("%s gave %s", input, found->count ? found->data[0] : "nothing");
}

TEST(what_counts_as_a_credential) {
    static const char *const cases[][2] = {
        {"API_TOKEN=" KEY, KEY},
        {"PGPASSWORD=correct horse battery staple", "correct horse battery staple"},
        {"ANYTHING=" RANDOM, RANDOM},
        {"VAULT_SECRET_ID=" KEY, KEY},
        {"Authorization: Bearer " KEY, KEY},
        {"X-Key: " KEY, KEY},
        {"Authorization: Basic bWU6cGx1bS13YWxydXMtMDQ1MQ==", KEY},
        {"Cookie: theme=dark; sid=" RANDOM, RANDOM},
        {"DATABASE_URL=postgres://me:p%40ss-0451@db/app", "p@ss-0451"},
        {"DATABASE=jdbc:mysql://db/app?password=" KEY, KEY},
        {"CONNECTION=Server=db;User Id=me;Password=" KEY ";", KEY},
        {"HEADERS={\"Authorization\":\"Bearer " KEY "\"}", KEY},
        {"SLACK_WEBHOOK_URL=https://hooks.example/services/T01/" RANDOM, RANDOM},
        {"PEM=-----BEGIN PRIVATE KEY-----\r\n" RANDOM "\r\n-----END PRIVATE KEY-----", RANDOM},
        {"CA=-----BEGIN CERTIFICATE-----\n" RANDOM "\n-----END CERTIFICATE-----"},
        {"PEM=-----BEGIN PRIVATE KEY-----\\n" RANDOM "\\n-----END PRIVATE KEY-----", RANDOM},
        {"TOKEN_FOR_USER=" RANDOM, RANDOM},
        {"APP_PASSWORD=aqueloditamuzebo", "aqueloditamuzebo"},
        {"APP_PASSWORD=xkqjzvabmw", "xkqjzvabmw"},
        {"CREDENTIALS=config/service-account.json"},
        {"CREDENTIALS=/Volumes/keys/2024"},
        {"NODE_ENV=production"},
        {"POSTGRES_PASSWORD=postgres"},
        {"API_KEY=not-needed"},
        {"TOKEN_LIFETIME=86400000"},
        {"AUTH_USER=alice@example.com"},
        {"AUTH_SERVER=https://login.example.com/oauth2"},
        {"GOOGLE_APPLICATION_CREDENTIALS=/srv/keys/app-2024.json"},
        {"DATA=/var/cache/" RANDOM},
        {"APP=customer-portal-frontend-2024"},
        {"APP=CustomerPortalFrontendService"},
        {"BACKEND=" RANDOM ".db.example.com"},
        {"SHEET=https://docs.example/d/" RANDOM},
        {"GIT_COMMIT=3f786850e387550fdab836ed7e6dc881de23001b"},
        {"TENANT_ID=0b7e3c52-91d4-4f6a-8c1e-5a2b9d7f3e41"},
        {"Accept-Language: en-GB,en;q=0.9"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(Strings) found = {0};
        credentials_from_assignment(&found, cases[i][0]);
        check_found(&found, cases[i][0], cases[i][1]);
    }
}

static void check_arguments(List arguments, const char *expected) {
    SCOPED(Strings) found = {0};
    credentials_from_arguments(&found, arguments);
    check_found(&found, arguments[1], expected);
}

TEST(credentials_among_arguments) {
    check_arguments(LIST("server", "--api-key", KEY), KEY);
    check_arguments(LIST("server", "--key=" KEY), KEY);
    check_arguments(LIST("server", "--env=API_KEY=" KEY), KEY);
    check_arguments(LIST("server", "--header", "Authorization:Bearer " KEY), KEY);
    check_arguments(LIST("server", "redis://:" KEY "@cache"), KEY);
    check_arguments(LIST("server", RANDOM), RANDOM);
    check_arguments(LIST("server", "--project-ref", RANDOM, "--no-auth", "--port=18080"), NULL);
    check_arguments(LIST("npx", "--no-auth", "@example/server-files@2025.1.14", "/tmp"), NULL);
}

TEST(wrapped_base64_is_masked_wherever_the_break_falls) {
    AUTO(Masker) *masker = masker_of(LIST(RANDOM));
    LIST_EACH (gap, LIST("\n", "\r\n", "\\n", "\\r\\n", "\\\\n", "\\n    "))
        for (size_t width = 60; width <= 76; width += 4)
            for (int before = 0; before < 130; before++) {
                SCOPED(Buf) encoded = {0};
                SCOPED(Buf) text = {0};
                SCOPED(Buf) masked = {0};
                SCOPED(Buf) joined = {0};
                AUTO_FREE char *plain = xprintf("%*s" RANDOM "%40s", before, "", "");
                base64_put(&encoded, str(plain));
                buf_printf(&text, "\"%*s", before % 50, "");
                for (size_t at = 0; at < encoded.len; at += width)
                    buf_printf(&text, "%.*s%s", (int)width, encoded.data + at, gap);
                buf_putc(&text, '"');
                assert_true(
                    (gap[0] == '\\' ? mask_json : mask_text)(masker, &masked, buf_str(&text)));
                assert_int_equal(masked.len, text.len);
                for (const char *at = masked.data; *at;
                     at += starts_with(at, gap) ? strlen(gap) : 1)
                    if (!starts_with(at, gap))
                        buf_putc(&joined, *at);
                assert_non_null(strstr(buf_text(&joined), "KioqKioqKioqKioqKioqKioqKioq"));
            }
}

TEST(a_secret_is_masked_over_short_lines_too) {
    LIST_EACH (secret, LIST(RANDOM RANDOM, RANDOM, "x7Kq2mZp")) {
        AUTO(Masker) *masker = masker_of(LIST(secret));
        for (int round = 0; round < 3000; round++) {
            SCOPED(Buf) encoded = {0};
            SCOPED(Buf) text = {0};
            SCOPED(Buf) masked = {0};
            AUTO_FREE char *plain =
                xprintf("%*s%s%*s", 45 + (int)below(60), "", secret, (int)below(20), "");
            base64_put(&encoded, str(plain));
            for (size_t at = 0, width = 64; at < encoded.len;
                 at += width, width = 1 + below(round % 2 ? 6 : 59))
                buf_printf(&text, "%.*s\n", (int)width, encoded.data + at);
            assert_true(mask_text(masker, &masked, buf_str(&text)));
        }
    }
}

TEST(a_stream_that_is_cut_anywhere_never_shows_the_end_of_a_secret) {
    AUTO(Masker) *masker = masker_of(LIST(KEY));
    const Str text = str("a " KEY " b");
    for (size_t cut = 0; cut <= text.len; cut++) {
        SCOPED(Buf) seen_whole = {0};
        SCOPED(Buf) seen_late = {0};
        size_t end = mask_text_part(masker, &seen_whole, text, 0, cut);
        mask_text_part(masker, &seen_whole, text, end, text.len);
        assert_string_equal(buf_text(&seen_whole), "a " REDACTED " b");
        mask_text_part(masker, &seen_late, text, cut, text.len);
        assert_null(strchr(buf_text(&seen_late), '1'));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_secret_changes),
        cmocka_unit_test(spellings_of_real_libraries),
        cmocka_unit_test(wrapped_base64_is_masked_wherever_the_break_falls),
        cmocka_unit_test(a_secret_is_masked_over_short_lines_too),
        cmocka_unit_test(a_cut_leaves_no_part),
        cmocka_unit_test(a_stream_that_is_cut_anywhere_never_shows_the_end_of_a_secret),
        cmocka_unit_test(any_secret_at_any_place_and_nothing_else),
        cmocka_unit_test(what_counts_as_a_credential),
        cmocka_unit_test(credentials_among_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
