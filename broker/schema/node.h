/* The compiled form of a schema: a graph of nodes, each with a list of rules. */
#pragma once

#include "broker/schema/keyword.h"
#include "broker/schema/measure.h"
#include "broker/schema/pattern.h"
#include "broker/schema/schema.h"
#include "protocol/base/map.h"

/* A set of types has one bit for each JsonType, and one more. */
#define TYPE_BIT(type) (1U << (type))
#define TYPE_INTEGER (1U << 6)
#define TYPES_ANY 0x7fU

typedef struct SchemaNode SchemaNode;

typedef struct SchemaNodes {
    size_t count;
    const SchemaNode *data[];
} SchemaNodes;

typedef struct Property {
    const Json *name;
    const SchemaNode *node; /* NULL if it is only required */
    bool required, has_default;
} Property;

typedef struct PatternProperty {
    const Pattern *pattern;
    const SchemaNode *node;
} PatternProperty;

/* All that is said about an object's members by name, so that one pass over them does it. */
typedef struct Members {
    const SchemaNode *others;
    PatternProperty *patterns;
    uint32_t pattern_count, required_count, count;
    uint32_t defaulted_count; /* of those that are required, and yet have a default */
    Property data[];          /* in order of name */
} Members;

/* Keywords that work together share a rule, which is named after the chief of them. */
typedef struct SchemaRule {
    Keyword keyword;
    uint8_t types;       /* it says nothing about other values */
    uint8_t value_types; /* of the values that `const` or `enum` lists */
    const Json *source;
    union {
        size_t count;
        Divisor divisor;
        const Hashed *choices;
        const Pattern *pattern;
        const SchemaNode *node;
        const SchemaNodes
            *nodes; /* for `if`: the three schemas, of which the last two may be NULL */
        const Members *members;
        struct {
            const SchemaNodes *first; /* either may be NULL */
            const SchemaNode *rest;
        } items;
        struct {
            const SchemaNode *node;
            uint32_t min, max;
        } contains;
        struct {
            const SchemaNode *initial;
            uint32_t name;
        } dynamic;
    };
} SchemaRule;

struct SchemaNode {
    const SchemaRule *rules;
    uint32_t resource;
    uint8_t rule_count;
    uint8_t types;        /* empty for `false` */
    uint8_t closed_types; /* those for which it has an `unevaluated` rule */
    bool contains_marks;  /* items that `contains` matches count as evaluated */
};

typedef struct AnchorKey {
    uint32_t resource, name;
} AnchorKey;
#define ANCHOR_KEY(resource, name)                                                                 \
    ((Str){(const char *)&(AnchorKey){resource, name}, sizeof(AnchorKey)})

struct Schema {
    const SchemaNode *root;
    Map dynamic_anchors; /* AnchorKey to SchemaNode */
    VEC(void *) blocks;
    VEC(Pattern *) patterns;
    size_t regex_bytes;
    bool requires_defaulted; /* some Members has a `defaulted_count` */
};
