/*
 * A program's output to a terminal, cut into whole pieces: text, a control character, or one escape
 * sequence of ECMA-48. Terminals disagree about malformed sequences, so such a piece is "broken",
 * and is never passed on.
 */
#pragma once

#include "protocol/base/text.h"

#define ESC "\033"
#define CSI ESC "["
#define PIECE_MAX_BYTES (4 * MIB)

typedef enum PieceKind {
    PIECE_TEXT,
    PIECE_CONTROL,
    PIECE_ESCAPE,
    PIECE_CSI,
    PIECE_STRING, /* OSC, DCS, APC and the like */
    PIECE_BROKEN,
} PieceKind;

typedef struct Piece {
    PieceKind kind;
    Str bytes;
    /* As in CSI ? 1 $ p. Each is 0 if absent. A string's `final` is the byte that follows its ESC,
     * and a control character is its own. */
    char prefix, intermediate, final;
    unsigned params[32]; /* an absent one is 0 */
    size_t param_count;
    Str body; /* of a string */
} Piece;

/* Cuts the first piece off `rest`. False if `rest` is empty, or ends before that piece does. */
bool piece_take(Str *rest, Piece *piece);
/* False for what could hide a later prompt and cannot be taken back for its duration, such as a new
 * palette or font, or could make the terminal type plain text. */
bool piece_is_safe(const Piece *piece);
/* In kitty's form, iTerm2's or sixel. */
bool piece_is_image(const Piece *piece);
/* Whether it only changes cells, the cursor's place or the pen, so that it can be sent again. */
bool piece_only_draws(const Piece *piece);
