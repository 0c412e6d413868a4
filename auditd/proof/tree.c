/* The EVP calls cost more than hashing a short record does. */
#define OPENSSL_API_COMPAT 10101

#include "auditd/proof/tree.h"

#include <endian.h>
#include <openssl/sha.h>

static Hash hash_joined(Str prefix, Str first, Str second) {
    SHA256_CTX context;
    Hash hash;
    SHA256_Init(&context);
    SHA256_Update(&context, prefix.data, prefix.len);
    SHA256_Update(&context, first.data, first.len);
    SHA256_Update(&context, second.data, second.len);
    SHA256_Final(hash.bytes, &context);
    return hash;
}

Hash hash_of(Str bytes) {
    return hash_joined(str(""), bytes, str(""));
}

Str hash_str(const Hash *hash) {
    return (Str){(const char *)hash->bytes, HASH_BYTES};
}

Hash leaf_hash(Str line) {
    return hash_joined((Str){"\0", 1}, line, str(""));
}

static Hash node_hash(const Hash *left, const Hash *right) {
    return hash_joined(str("\1"), hash_str(left), hash_str(right));
}

int64_t leaf_mark(const Hash *leaf) {
    uint64_t mark;
    memcpy(&mark, leaf->bytes, sizeof(mark));
    return (int64_t)be64toh(mark);
}

static size_t edge_count(int64_t size) {
    return (size_t)__builtin_popcountll((uint64_t)size);
}

void tree_add(Tree *tree, Hash leaf) {
    size_t count = edge_count(tree->size);
    for (int64_t carry = tree->size++; carry & 1; carry >>= 1)
        leaf = node_hash(&tree->edge[--count], &leaf);
    tree->edge[count] = leaf;
}

Hash tree_root(const Tree *tree) {
    size_t count = edge_count(tree->size);
    Hash root = count ? tree->edge[--count] : hash_of(str(""));
    while (count > 0)
        root = node_hash(&tree->edge[--count], &root);
    return root;
}

Str tree_edge(const Tree *tree) {
    return (Str){(const char *)tree->edge, edge_count(tree->size) * HASH_BYTES};
}

bool tree_restore(Tree *tree, int64_t size, Str edge) {
    if (size < 0 || size > TREE_MAX_SIZE || edge.len != edge_count(size) * HASH_BYTES)
        return false;
    tree->size = size;
    if (edge.len > 0)
        memcpy(tree->edge, edge.data, edge.len);
    return true;
}
