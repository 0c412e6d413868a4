#include "auditd/query/feed/keyring.h"

#include "auditd/query/feed/feed.h"

static RingKey *find(Keyring *ring, const PublicKey *key, Error *error) {
    VEC_EACH (known, &ring->keys)
        if (key_equal(&known->key, key))
            return known;
    if (ring->keys.count < MAX_LOG_KEYS)
        return vec_push(&ring->keys, (RingKey){*key});
    error_set(error, "it has more than " SPELL(MAX_LOG_KEYS) " keys");
    return NULL;
}

bool keyring_note_signature(Keyring *ring, const PublicKey *key, int64_t size, Error *error) {
    if (ring->keys.count == 0)
        ring->current = *key;
    RingKey *signer = find(ring, key, error);
    if (signer)
        signer->signed_size = MAX(signer->signed_size, size);
    return signer;
}

bool keyring_note_succession(Keyring *ring, const Succession *succession, Error *error) {
    int64_t seq = succession->before.size + 1;
    if (ring->has_rotated && !key_equal(&ring->current, &succession->previous))
        return error_set(error, "record %lld replaces a key that was not the log's",
                         (long long)seq);
    if (!keyring_note_signature(ring, &succession->previous, seq - 1, error))
        return false;
    find(ring, &succession->previous, error)->until = seq;
    RingKey *next = find(ring, &succession->key, error);
    if (!next)
        return false;
    next->from = seq;
    next->until = 0;
    ring->current = succession->key;
    ring->has_rotated = true;
    return true;
}

bool keyring_check(const Keyring *ring, const Trust *trust, Error *error) {
    bool trusted = trust->key_count == 0;
    VEC_EACH (each, &ring->keys) {
        KeyText text = key_format(&each->key);
        if (!each->until && !key_equal(&each->key, &ring->current))
            return error_set(error,
                             "it is signed by both %s and %s, and neither vouched for the other",
                             key_format(&ring->current).text, text.text);
        if (each->until && each->signed_size >= each->until)
            return error_set(error, "the key %s signed it after record %lld had replaced that key",
                             text.text, (long long)each->until);
        if (each->signed_size < each->from)
            return error_set(error, "record %lld names the key %s, which has not signed that",
                             (long long)each->from, text.text);
        trusted |= trust_has_key(trust, &each->key);
    }
    return trusted || error_set(error, "it is signed by %s, which is not a given key",
                                key_format(&ring->current).text);
}
