#include "supervisor/launcher/enforce/settings.h"

bool settings_write(const Plan *plan, const char *folder, Error *error) {
    for (size_t i = 0; i < plan->file_names.count; i++) {
        SCOPED(Buf) text = {0};
        const char *rest = plan->file_texts.data[i];
        for (const char *mark; (mark = strstr(rest, PLAN_SETTINGS));
             rest = mark + strlen(PLAN_SETTINGS))
            buf_printf(&text, "%.*s%s", (int)(mark - rest), rest, folder);
        buf_puts(&text, rest);
        if (!file_create(folder, plan->file_names.data[i], buf_str(&text),
                         starts_with(buf_text(&text), "#!") ? 0555 : 0444, error))
            return false;
    }
    return true;
}
