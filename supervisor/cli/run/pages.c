#include "supervisor/cli/run/pages.h"

#include "supervisor/cli/run/piece.h"

/* The title, a blank row on each side of the text, and two rows for the keys. */
#define FRAME_ROWS 5
/* No row of foreign text starts at the left edge, where Postern's own do. */
#define CONTINUED "    > "
#define MIN_WIDTH 16

/* No character takes more columns than bytes, so counting bytes is safe. */
static void add_line(Pages *pages, Str line) {
    const char *margin = "";
    do {
        const Str row = str_head(line, pages->width - strlen(margin));
        strings_add_owned(&pages->rows, xprintf("%s%.*s", margin, STR_FORMAT(row)));
        line = (Str){line.data + row.len, line.len - row.len};
        margin = CONTINUED;
    } while (line.len > 0);
}

void pages_fill(Pages *pages, Str text, struct winsize size) {
    pages_clear(pages);
    pages->width = MAX(size.ws_col, MIN_WIDTH);
    pages->height = MAX(size.ws_row, FRAME_ROWS + 1U) - FRAME_ROWS;
    for (const char *end; (end = memchr(text.data, '\n', text.len));) {
        const size_t length = (size_t)(end - text.data);
        add_line(pages, (Str){text.data, length});
        text = (Str){end + 1, text.len - length - 1};
    }
}

bool pages_at_end(const Pages *pages) {
    return pages->top + pages->height >= pages->rows.count;
}

void pages_turn(Pages *pages, bool forward) {
    if (!forward)
        pages->top -= MIN(pages->top, pages->height);
    else if (!pages_at_end(pages))
        pages->top = MIN(pages->top + pages->height, pages->rows.count - pages->height);
}

void pages_draw(const Pages *pages, const char *title, const char *keys, Buf *out) {
    SCOPED(Buf) bar = {0};
    const size_t end = MIN(pages->top + pages->height, pages->rows.count);
    buf_printf(&bar, " %s", title);
    if (pages->rows.count > pages->height)
        buf_printf(&bar, " (rows %zu to %zu of %zu)", pages->top + 1, end, pages->rows.count);
    buf_printf(out, CSI "H" CSI "J" CSI "7m%-*.*s" CSI "m" CSI "3H", (int)pages->width,
               (int)pages->width, buf_text(&bar));
    for (size_t i = pages->top; i < end; i++)
        buf_printf(out, "%s\r\n", pages->rows.data[i]);
    buf_printf(out, "\r\n" CSI "1m%s" CSI "m", keys);
}

void pages_clear(Pages *pages) {
    strings_clear(&pages->rows);
    pages->top = 0;
}
