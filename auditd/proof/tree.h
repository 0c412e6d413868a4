/* The Merkle tree of RFC 6962, of which only the right edge is ever held. */
#pragma once

#include "protocol/base/text.h"

#define HASH_BYTES 32
#define TREE_MAX_SIZE ((int64_t)1 << 53) /* so that any JSON reader gets a size right */

typedef struct Hash {
    uint8_t bytes[HASH_BYTES];
} Hash;

/* The roots of the complete subtrees, largest first: one for each bit that is set in `size`. */
typedef struct Tree {
    int64_t size;
    Hash edge[64];
} Tree;

Hash hash_of(Str bytes);
Str hash_str(const Hash *hash);
Hash leaf_hash(Str line);
/* A leaf hash's first 8 bytes. Marks prove nothing: they say which record broke a proof. */
int64_t leaf_mark(const Hash *leaf);

void tree_add(Tree *tree, Hash leaf);
Hash tree_root(const Tree *tree);
Str tree_edge(const Tree *tree);
/* False if `edge` does not suit `size`. */
bool tree_restore(Tree *tree, int64_t size, Str edge);
