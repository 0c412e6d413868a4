/* One configured server under one pool key: its process, its era and its live catalog. */
#pragma once

#include "broker/daemon/catalog/catalog.h"
#include "broker/daemon/core/broker.h"
#include "broker/daemon/core/hints.h"
#include "broker/daemon/upstream/breaker.h"
#include "broker/daemon/upstream/conduct.h"
#include "broker/daemon/upstream/server_log.h"
#include "broker/mcp/garbled.h"
#include "broker/mcp/rpc.h"
#include "broker/mcp/stream.h"

/* One process may serve many agents, so it is offered all that any of them could answer. */
#define UPSTREAM_ABILITIES "\"roots\":{},\"elicitation\":{\"form\":{},\"url\":{}}"
#define UPSTREAM_APPS "\"" MCP_APPS "\":{\"mimeTypes\":[\"text/html;profile=mcp-app\"]}"
#define UPSTREAM_TASKS "\"" MCP_TASKS "\":{}"
#define UPSTREAM_EXTENSIONS "\"extensions\":{" UPSTREAM_APPS "," UPSTREAM_TASKS "}"

typedef enum Era {
    ERA_ANY,
    ERA_LEGACY,
    ERA_STATELESS,
} Era;

typedef enum UpstreamState {
    UPSTREAM_STOPPED,
    UPSTREAM_STARTING, /* launch, handshake and first listing */
    UPSTREAM_READY,
    UPSTREAM_ENDING, /* its pipes have closed, and its exit status is awaited */
} UpstreamState;

typedef struct Subscription Subscription;
typedef struct Upstream Upstream;
typedef struct Watch Watch;

typedef struct Handshake {
    Request *probe, *initialize;
    Timer *patience;
    bool initialized_once; /* `initialize` was sent to this process */
    bool probe_on_refusal;
    bool probed_first; /* this process offered the stateless era before it took `initialize` */
    Error refusal;
} Handshake;

typedef struct Listing {
    Request *request;
    Catalog *partial;
    Map cursors;
    unsigned repeats;
    bool stale;
    uint64_t changes;  /* notices from the server */
    uint64_t finished; /* listings that ended, well or not */
    uint64_t due;      /* calls wait until that many have */
    Timer *timer;
} Listing;

/* What it said in its last handshake. */
typedef struct Abilities {
    bool known, resources, subscribe, prompts, completions, logging, tasks;
} Abilities;

typedef enum OfferKind {
    OFFER_RESOURCES,
    OFFER_TEMPLATES,
    OFFER_PROMPTS,
    OFFER_KINDS
} OfferKind;

typedef struct OfferNames {
    const char *method, *member, *key;
} OfferNames;
extern const OfferNames offer_names[OFFER_KINDS];

typedef struct Offers {
    Upstream *upstream;
    const OfferNames *names;
    Request *request; /* while it is being read */
    Buf partial;
    size_t pages, count, bytes;
    uint64_t asked_ms, changes;
    bool current; /* no change was announced since it was asked for */
    JsonDoc doc;
    const Json *items; /* the last whole list, or NULL */
} Offers;

struct Upstream {
    TAILQ_ENTRY(Upstream) entry;
    unsigned references; /* bindings and calls */
    unsigned calls;      /* while there are any, it is not stopped */
    char *name, *key, *identity, *cwd;
    Strings roots, writable;
    bool remote;
    bool retired; /* the config has moved on: stop as soon as it is idle */

    UpstreamState state;
    uint64_t starts, failed_starts;
    char *problem;               /* why it last failed */
    const char *start_timed_out; /* the layer, or NULL */
    Breaker breaker;
    Timer *watchdog; /* on its start, then on an answer to a ping */
    Timer *reclaim;
    uint64_t used_ms, reported_ms;

    PendingIpc process;
    Hints *hints; /* while its failure is looked into */
    Stream *stream;
    JsonDoc doc;
    ServerLog server_log;
    TAILQ_HEAD(, Request) requests, abandoned;
    size_t abandoned_count;
    uint64_t last_request_id;
    uint64_t posted[16], post_count; /* the latest requests whose replies nobody waits for */
    Garbled garbled;
    Conduct conduct;

    Handshake handshake;
    bool skip_probe; /* the last process died of it */
    Era era;         /* of the agents that it is for, once one has claimed it */
    bool second;     /* it was added to the pool for that era */
    bool one_era;    /* no other era can be had of it than the one that it speaks */
    bool offered_stateless;
    Era spoken; /* to the server itself, even behind a shared proxy; valid with a `version` */
    const char *pinned_version; /* the setting that this process was started under, or NULL */
    const char *version;        /* NULL until the handshake is done */
    bool stateless, announces_tools;
    char *instructions;
    Subscription *list_changes; /* in the stateless era */
    Listing listing;
    Catalog *catalog; /* complete, and from this process; NULL unless READY */
    Abilities can;
    uint64_t logs_asked; /* the start in which it was asked for its logs */
    Offers offers[OFFER_KINDS];
    TAILQ_HEAD(, Watch) watches;
};

Upstream *upstream_new(const Message_binding *binding);
void upstream_free(Upstream *upstream);
Timeouts upstream_timeouts(const Upstream *upstream);
/* Starts it if it is stopped. broker_wake() follows every change of state. */
void upstream_start(Upstream *upstream);
/* Ends its process. Requests in flight are lost. A `problem` counts against the breaker. */
void upstream_stop(Upstream *upstream, const char *problem);
/* During its start: begins again with a new process. */
void upstream_restart(Upstream *upstream);
/* Pings it, and restarts it if nothing at all comes back in time. */
void upstream_check_alive(Upstream *upstream);
/* Before a request whose `_meta` gets these members. */
void upstream_ask_for_logs(Upstream *upstream, Buf *meta);
/* For the listing: the first catalog has arrived. */
void upstream_became_ready(Upstream *upstream);

/* handshake.c: finds the era, then starts the first listing. */
void handshake_begin(Upstream *upstream);
/* Its process has ended. True if that may have been the handshake's doing, and it starts again. */
bool handshake_retry(Upstream *upstream);
/* What is known of it beforehand. */
bool handshake_has_both_eras(const Upstream *upstream);
bool handshake_has_one_era(const Upstream *upstream);
/* Its entry's protocolVersion as a constant, or NULL. */
const char *handshake_pinned_version(const Upstream *upstream);
void handshake_clear(Upstream *upstream);

/* listing.c: reads every page, and publishes all or nothing. */
void listing_refresh(Upstream *upstream);
/* The same where nothing says that the list has changed, so that calls need not wait for it. */
void listing_recheck(Upstream *upstream);
/* The value of listing.finished from which the catalog covers every change known now. */
uint64_t listing_fresh_at(const Upstream *upstream);
void listing_clear(Upstream *upstream);

/* offers.c */
void offers_refresh(Upstream *upstream, OfferKind kind);
void offers_note_change(Upstream *upstream, OfferKind kind);
void offers_clear(Upstream *upstream);
