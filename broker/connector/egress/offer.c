#include "broker/connector/egress/offer.h"

#include "broker/connector/egress/verdict.h"
#include "protocol/ipc/boundary.h"

#define ANY_PUBLIC_HOST "*"

typedef struct Offer {
    uint64_t id;
    OfferAnswered *answered;
    void *context;
} Offer;

static VEC(Offer) offers;

/* The user's own proxy would resolve these, where no check of the address can follow. */
static const List private_names = LIST("localhost", "*.localhost", "*.local", "*.internal");

const char *offer_entry(List registries, const Host *host) {
    const char *entry = verdict_entry(registries, host) ?: ANY_PUBLIC_HOST;
    const bool is_private = host->literal
                                ? verdict_address(NULL, entry, host) != NULL
                                : entry[0] != HOST_TRUSTED && host_within(host, private_names);
    return is_private ? NULL : entry;
}

void offer_ask(Link *supervisor, const Host *host, const char *proxy_address,
               OfferAnswered *answered, void *context) {
    static uint64_t last_id;
    AUTO_FREE char *target = host_text(host);
    vec_push(&offers, (Offer){++last_id, answered, context});
    link_send(supervisor, boundary_ask, .id = last_id, .kind = BOUNDARY_HOST,
              .targets = LIST(target), .reason = "It is not on this sandbox's host list.",
              .may_save = true, .proxy_address = proxy_address);
}

bool offer_take_answer(const Message_boundary_answer *answer) {
    for (size_t i = 0; i < offers.count; i++) {
        const Offer offer = offers.data[i];
        if (offer.id == answer->id) {
            vec_remove(&offers, i);
            offer.answered(offer.context, answer);
            return true;
        }
    }
    return false;
}
