#include "supervisor/monitor/places.h"

#include "supervisor/launcher/plan/plan.h"

#include <fcntl.h>

static VEC(Place) places;
static char *private_home;
static bool home_is_guarded;

uint64_t mount_of(int folder, const char *path) {
    struct statx status;
    return statx(folder, path, AT_EMPTY_PATH, STATX_MNT_ID, &status) == 0 ? status.stx_mnt_id + 1
                                                                          : 0;
}

static void add(Place place, const char *path, const char *real) {
    place.path = xstrdup(path);
    place.real = xstrdup(real);
    place.mount = place.kind == PLACE_WATCHED ? 0 : mount_of(AT_FDCWD, path);
    vec_push(&places, place);
}

void places_watch(const char *path, const char *folder, int outside) {
    add((Place){.kind = PLACE_WATCHED, .outside = outside, .outside_length = strlen(folder)}, path,
        path);
}

void places_add(List paths, PlaceKind kind) {
    LIST_EACH (path, paths)
        add((Place){.kind = kind, .outside = -1}, path, path);
}

void places_alias(const char *source, const char *place) {
    for (size_t i = 0, count = places.count; i < count; i++) {
        const Place known = places.data[i];
        if (path_within(known.path, source)) {
            AUTO_FREE char *path = xprintf("%s%s", place, known.path + strlen(source));
            add(known, path, known.real);
        } else if (known.kind == PLACE_WATCHED && path_within(source, known.path)) {
            add(known, place, source);
        }
    }
}

void places_set_home(const char *home, bool guarded) {
    private_home = xstrdup(home);
    home_is_guarded = guarded;
}

const Place *place_around(const char *path) {
    const Place *best = NULL;
    VEC_EACH (place, &places)
        if (path_within(path, place->path) &&
            (!best || (strcmp(place->path, best->path) ?: place->kind > best->kind) > 0))
            best = place; /* of two that hold one path, the longer sorts last */
    return best;
}

bool place_holds(const Place *place, int fd) {
    return place->mount && place->mount == mount_of(fd, "");
}

bool places_lie_below(const char *path) {
    AUTO_FREE char *other = private_home && path_within(path, SANDBOX_HOME)
                                ? xprintf("%s%s", private_home, path + strlen(SANDBOX_HOME))
                                : NULL;
    VEC_EACH (place, &places)
        if (place->kind == PLACE_WATCHED && path_within(place->path, other ?: path))
            return true;
    return false;
}

bool places_guard(const char *path) {
    return home_is_guarded && path_within(path, private_home) &&
           strrchr(path, '/') == path + strlen(private_home);
}

void places_watched(Strings *paths) {
    VEC_EACH (place, &places)
        if (place->kind == PLACE_WATCHED && streq(place->path, place->real))
            strings_add_once(paths, place->real);
}
