#include "protocol/config/remote.h"

static bool check_scopes(const Checker *checker, const Json *value) {
    bool texts = value->type == JSON_STRING || value->type == JSON_ARRAY;
    JSON_EACH (item, value)
        texts &= item->type == JSON_STRING;
    return texts || checker_fail(checker, value, "\"scopes\" must be a list of strings");
}

bool remote_check_proxy(const Checker *checker, const Json *value) {
    return value->type == JSON_STRING || json_is_false(value) ||
           checker_fail(checker, value, "\"proxy\" must be a URL, or false");
}

const Key remote_tls_keys[] = {
    {"ca", SHAPE_TEXT, KEY_FILLED},
    {"cert", SHAPE_TEXT, KEY_FILLED},
    {"key", SHAPE_TEXT, KEY_FILLED},
    {0},
};

const Key remote_oauth_keys[] = {
    {"enabled", SHAPE_BOOL},
    {"grant", SHAPE_WORD,
     .words = (const char *const[]){"authorization_code", "client_credentials", NULL}},
    {"clientId", SHAPE_TEXT},
    {"clientSecret", SHAPE_TEXT},
    {"clientMetadataUrl", SHAPE_TEXT, KEY_FILLED},
    {"issuer", SHAPE_TEXT, KEY_FILLED},
    {"authServerMetadataUrl", SHAPE_TEXT, KEY_FILLED},
    {"assumePkce", SHAPE_BOOL},
    {"omitResource", SHAPE_BOOL},
    {"redirectUri", SHAPE_TEXT, KEY_FILLED, .max = KIB},
    {"callbackPort", SHAPE_COUNT, .min = 1, .max = UINT16_MAX},
    {"scopes", SHAPE_ANY, .check = check_scopes},
    {"scope", SHAPE_TEXT},
    {0},
};
