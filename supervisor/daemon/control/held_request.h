/* A copy of a command's request that outlives its handler, with the request's descriptors. */
#pragma once

#include "supervisor/daemon/core/state.h"

struct HeldRequest {
    Message message; /* points into `frame` and `zone` */
    Buf frame;
    msgpack_zone *zone;
    bool began_reload; /* the change that it waits for was read on its behalf */
    bool due;          /* clients_resume() has yet to reach it */
};

/* Takes the descriptors out of `message`. */
HeldRequest *held_request_new(Message *message, Error *error);
/* Closes those that are still in its own message. */
void held_request_free(HeldRequest *held);
DEFINE_AUTO(HeldRequest, held_request_free)
