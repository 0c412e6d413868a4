/* libcurl's multi interface, on the process's event loop. */
#pragma once

#include <curl/curl.h>

typedef struct Timer Timer;

typedef struct Multi {
    CURLM *handle;
    Timer *timer;
    /* Runs after each of libcurl's turns, and may clear the Multi. */
    void (*after)(void *context);
    void *context;
} Multi;

/* It must not move afterwards. */
void multi_init(Multi *multi, void (*after)(void *context), void *context);
/* Once its transfers are removed. */
void multi_clear(Multi *multi);
