#include "protocol/base/time_parse.h"

#include "protocol/base/clock.h"

#include <strings.h>
#include <time.h>

static bool parse_age(const char *text, int64_t *wall_ms) {
    static const char units[] = "smhdw";
    static const int64_t seconds[] = {1, 60, 3600, 86400, 604800};
    size_t digits = strspn(text, "0123456789");
    const char *unit = text[digits] ? strchr(units, text[digits]) : NULL;
    if (digits == 0 || digits > 9 || !unit || text[digits + 1])
        return false;
    *wall_ms = (int64_t)clock_wall_ms() - strtoll(text, NULL, 10) * seconds[unit - units] * 1000;
    return true;
}

bool time_parse_date(const char *text, int64_t *wall_ms) {
    LIST_EACH (format, LIST("%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M",
                            "%Y-%m-%d %H:%M", "%Y-%m-%d")) {
        struct tm date = {0}, zone = {0};
        const char *rest = strptime(text, format, &date);
        int ms = 0, day = date.tm_mday;
        if (!rest)
            continue;
        if (*rest == '.')
            for (int scale = 100; *++rest >= '0' && *rest <= '9'; scale /= 10)
                ms += (*rest - '0') * scale;
        if (*rest)
            rest = strptime(rest, "%z", &zone);
        *wall_ms = ((int64_t)timegm(&date) - zone.tm_gmtoff) * 1000 + ms;
        return rest && !*rest && date.tm_mday == day; /* not February 30 */
    }
    return false;
}

static bool parse_day(const char *text, int64_t *wall_ms) {
    const int thursday = 4; /* 1 January 1970 */
    int64_t day = (int64_t)clock_wall_ms() / DAY_MS;
    struct tm named = {0};
    const char *rest = strptime(text + (strncasecmp(text, "last ", 5) ? 0 : 5), "%A", &named);
    if (rest && !*rest)
        day -= (day - 1 + thursday - named.tm_wday) % 7 + 1;
    else if (strcasecmp(text, "yesterday") == 0)
        day--;
    else if (strcasecmp(text, "today") != 0)
        return false;
    *wall_ms = day * DAY_MS;
    return true;
}

bool time_parse(const char *text, int64_t *wall_ms) {
    return parse_age(text, wall_ms) || time_parse_date(text, wall_ms) || parse_day(text, wall_ms);
}
