/* A server's tools as it listed them once. Tools and catalogs never change, and are shared. */
#pragma once

#include "broker/schema/schema.h"
#include "protocol/base/digest.h"
#include "protocol/base/map.h"

#define CATALOG_MAX_TOOLS 10000
#define CATALOG_MAX_BYTES (64 * MIB)
/* These two bound its memory. Its stored form must also stay within JSON_MAX_NODES. */
#define CATALOG_MAX_NODES 3000000
#define CATALOG_MAX_REGEX_BYTES (64 * MIB)
#define TOOL_MAX_BYTES MIB
#define TOOL_MAX_NAME_BYTES 1024
#define APP_SCHEME "ui://"
#define INSTRUCTIONS_MAX_BYTES (64 * KIB)

typedef struct Tool {
    unsigned references;
    char *name;
    JsonDoc doc;
    const Json *definition;
    Digest hash; /* of the definition's canonical form */
    Schema *input, *output;
    bool read_only_hint, idempotent_hint;
    bool may_be_task, must_be_task;
    char *app_uri;           /* the page of MCP Apps that shows its results, or NULL */
    bool for_model, for_app; /* who may call it */
    char *problem;           /* why it is withheld, or NULL */
} Tool;

/* NULL if the definition has no usable name. */
Tool *tool_new(Str definition);
Tool *tool_ref(Tool *tool);
void tool_unref(Tool *tool);
/* The two eras' spellings of one tool are the same. */
bool tool_same(const Tool *a, const Tool *b);

/* What an agent's client understands, which decides how tools are listed for it. */
typedef struct Audience {
    bool stateless, tasks, apps;
} Audience;

/* Adds the members of its definition. `app_uri` takes the place of its own, unless it is NULL. */
void tool_add_members(Buf *out, const Tool *tool, const char *exposed_name, const char *app_uri,
                      Audience audience);
bool is_app_uri(const char *uri);

typedef struct Catalog {
    unsigned references;
    char *instructions;
    VEC(Tool *) tools;
    Map by_name;
    size_t bytes, nodes, regex_bytes;
} Catalog;

Catalog *catalog_new(const char *instructions);
Catalog *catalog_ref(Catalog *catalog);
void catalog_unref(Catalog *catalog);
DEFINE_AUTO(Catalog, catalog_unref)
/* Accepts a NULL catalog. */
Tool *catalog_find(const Catalog *catalog, const char *name);
void catalog_add(Catalog *catalog, Tool *tool);
/* Adds an array of definitions, the first of each name. Those that `earlier` has are shared, and
 * not compiled again. Fails past the limits. */
bool catalog_add_listed(Catalog *catalog, const Json *tools, const Catalog *earlier, Error *error);
Digest catalog_hash(const Catalog *catalog);
void catalog_add_tools_member(Buf *out, const Catalog *catalog);

/* The stored form: {"version":1,"instructions":"...","tools":[...]}. */
void catalog_encode(const Catalog *catalog, Buf *out);
Catalog *catalog_decode(Str text, const Catalog *earlier, Error *error);
