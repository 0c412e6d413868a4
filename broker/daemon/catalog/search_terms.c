#include "broker/daemon/catalog/search_terms.h"

#define MAX_WORD_LETTERS 64 /* a longer run is cut into several words */

typedef enum LetterKind {
    KIND_BREAK,
    KIND_MARK, /* a combining accent, which is skipped */
    KIND_LOWER,
    KIND_UPPER,
    KIND_DIGIT,
    KIND_UNSPACED,
} LetterKind;

typedef struct Letter {
    uint32_t folded;
    LetterKind kind;
} Letter;

typedef struct SearchWord {
    Letter data[MAX_WORD_LETTERS];
    size_t count;
} SearchWord;

static uint32_t lower_case(uint32_t c) {
    /* From `first` to `last`, every `step`th character is a capital. */
    static const struct {
        uint16_t first, last, step;
        int16_t shift;
    } ranges[] = {
        {0x41, 0x5a, 1, 32},     {0xc0, 0xd6, 1, 32},    {0xd8, 0xde, 1, 32},
        {0x100, 0x136, 2, 1},    {0x139, 0x147, 2, 1},   {0x14a, 0x176, 2, 1},
        {0x178, 0x178, 1, -121}, {0x179, 0x17d, 2, 1},   {0x18f, 0x18f, 1, 202},
        {0x1a0, 0x1a4, 2, 1},    {0x1af, 0x1af, 1, 1},   {0x1cd, 0x1db, 2, 1},
        {0x1de, 0x1ee, 2, 1},    {0x1f8, 0x21e, 2, 1},   {0x222, 0x232, 2, 1},
        {0x386, 0x386, 1, 38},   {0x388, 0x38a, 1, 37},  {0x38c, 0x38c, 1, 64},
        {0x38e, 0x38f, 1, 63},   {0x391, 0x3ab, 1, 32},  {0x400, 0x40f, 1, 80},
        {0x410, 0x42f, 1, 32},   {0x460, 0x480, 2, 1},   {0x48a, 0x4be, 2, 1},
        {0x4c0, 0x4c0, 1, 15},   {0x4c1, 0x4cd, 2, 1},   {0x4d0, 0x52e, 2, 1},
        {0x531, 0x556, 1, 48},   {0x1e00, 0x1e94, 2, 1}, {0x1e9e, 0x1e9e, 1, -7615},
        {0x1ea0, 0x1efe, 2, 1},
    };
    for (size_t i = 0; i < COUNT(ranges) && c >= ranges[i].first; i++)
        if (c <= ranges[i].last && (c - ranges[i].first) % ranges[i].step == 0)
            return c + ranges[i].shift;
    return c;
}

/* For small letters. People leave accents out of queries, and Greek capitals have none. */
static uint32_t without_accent(uint32_t c) {
    static const char latin[] = /* from U+00E0; a dot keeps the letter */
        "aaaaaa.ceeeeiiii.nooooo.ouuuuy.y"
        "aaaaaaccccccccddddeeeeeeeeeegggggggghhhhiiiiiiiiii..jjkk.lllllll"
        "lllnnnnnn...oooooo..rrrrrrssssssssttttttuuuuuuuuuuuuwwyyyzzzzzzs";
    static const uint16_t pairs[][2] = {
        {0x390, 0x3b9}, {0x3ac, 0x3b1}, {0x3ad, 0x3b5}, {0x3ae, 0x3b7}, {0x3af, 0x3b9},
        {0x3b0, 0x3c5}, {0x3c2, 0x3c3}, {0x3ca, 0x3b9}, {0x3cb, 0x3c5}, {0x3cc, 0x3bf},
        {0x3cd, 0x3c5}, {0x3ce, 0x3c9}, {0x451, 0x435},
    };
    _Static_assert(sizeof(latin) - 1 == 0x180 - 0xe0, "one letter for each code point");
    if (c >= 0xe0 && c < 0x180 && latin[c - 0xe0] != '.')
        return (uint32_t)latin[c - 0xe0];
    for (size_t i = 0; i < COUNT(pairs) && c >= pairs[i][0]; i++)
        if (c == pairs[i][0])
            return pairs[i][1];
    return c;
}

/* Any character that is not listed is taken for a letter. */
static LetterKind kind_of(uint32_t c) {
    static const struct {
        uint32_t first, last;
        LetterKind kind;
    } ranges[] = {
        {0x0, 0x2f, KIND_BREAK},         {0x30, 0x39, KIND_DIGIT},
        {0x3a, 0x40, KIND_BREAK},        {0x5b, 0x60, KIND_BREAK},
        {0x7b, 0xbf, KIND_BREAK},        {0xd7, 0xd7, KIND_BREAK},
        {0xf7, 0xf7, KIND_BREAK},        {0x300, 0x36f, KIND_MARK},
        {0x60c, 0x61f, KIND_BREAK},      {0x964, 0x965, KIND_BREAK},
        {0xe00, 0xeff, KIND_UNSPACED},   {0x2000, 0x2bff, KIND_BREAK},
        {0x3000, 0x3004, KIND_BREAK},    {0x3005, 0x3007, KIND_UNSPACED},
        {0x3008, 0x303f, KIND_BREAK},    {0x3040, 0x30fa, KIND_UNSPACED},
        {0x30fb, 0x30fb, KIND_BREAK},    {0x30fc, 0x9fff, KIND_UNSPACED},
        {0xac00, 0xd7af, KIND_UNSPACED}, {0xf900, 0xfaff, KIND_UNSPACED},
        {0xfe00, 0xfe6f, KIND_BREAK},    {0xfeff, 0xff65, KIND_BREAK},
        {0xff66, 0xff9f, KIND_UNSPACED}, {0xffe0, 0xffff, KIND_BREAK},
        {0x1f000, 0x1ffff, KIND_BREAK},  {0x20000, 0x3ffff, KIND_UNSPACED},
    };
    for (size_t i = 0; i < COUNT(ranges) && c >= ranges[i].first; i++)
        if (c <= ranges[i].last)
            return ranges[i].kind;
    return KIND_LOWER;
}

static Letter take_letter(Str *text) {
    uint32_t c = ' ';
    size_t size = utf8_decode(*text, &c) ?: 1;
    *text = (Str){text->data + size, text->len - size};
    if (c >= 'a' && c <= 'z')
        return (Letter){c, KIND_LOWER};
    if (c >= 0xff01 && c <= 0xff5e) /* full-width ASCII */
        c -= 0xff01 - '!';
    uint32_t lower = lower_case(c);
    return (Letter){without_accent(lower), lower != c ? KIND_UPPER : kind_of(c)};
}

static size_t encode_letter(Letter letter, char out[4]) {
    if (letter.folded != 0xdf)
        return utf8_encode(letter.folded, out);
    out[0] = out[1] = 's';
    return 2;
}

static bool ends_in(Str word, const char *ending, size_t min_stem) {
    size_t length = strlen(ending);
    return word.len >= min_stem + length &&
           memcmp(word.data + word.len - length, ending, length) == 0;
}

static bool is_vowel(char c) {
    return c == 'a' || c == 'e' || c == 'i' || c == 'o' || c == 'u' || c == 'y';
}

/* The length of an ending that can go, or 0. */
static size_t ending_length(Str word) {
    if (ends_in(word, "e", 2) || (ends_in(word, "s", 2) && !ends_in(word, "ss", 0)))
        return 1;
    if (ends_in(word, "tion", 4) || ends_in(word, "ssion", 3))
        return 3;
    size_t verb = ends_in(word, "ing", 2) ? 3 : ends_in(word, "ed", 2) ? 2 : 0;
    for (size_t i = 0; verb && i < word.len - verb; i++)
        if (is_vowel(word.data[i])) /* "string" and "shed" have none left */
            return verb == 2 && word.data[word.len - 3] == 'e' ? 0 : verb;
    char last = word.data[word.len - 1];
    return word.len > 3 && last == word.data[word.len - 2] && last >= 'a' && last <= 'z' &&
           last != 's' && !is_vowel(last);
}

/* Endings go until none is left, so that all forms meet, if at a stem that is no word. */
static Str stem(char *text, size_t length) {
    Str word = {text, length};
    for (size_t cut; (cut = ending_length(word));)
        word.len -= cut;
    if (ends_in(word, "y", 2))
        text[word.len - 1] = 'i';
    return word;
}

static void visit_letters(const Letter *letters, size_t count, TermVisit *visit, void *context) {
    char text[MAX_WORD_LETTERS * 4];
    size_t length = 0;
    for (size_t i = 0; i < count; i++)
        length += encode_letter(letters[i], text + length);
    if (length > 0)
        visit(stem(text, length), context);
}

static bool starts_part(const SearchWord *word, size_t i) {
    LetterKind before = word->data[i - 1].kind, here = word->data[i].kind;
    if (before != KIND_UPPER || here == KIND_DIGIT)
        return before != here;
    /* The last capital of "HTTPServer" starts a part, and that of "URLs" does not. */
    const Letter *next = &word->data[i + 1];
    if (here != KIND_UPPER || i + 1 == word->count || next->kind != KIND_LOWER)
        return false;
    return next->folded != 's' || (i + 2 < word->count && next[1].kind == KIND_LOWER);
}

static void finish_word(SearchWord *word, TermVisit *visit, void *context) {
    size_t start = 0;
    for (size_t i = 1; i < word->count; i++) {
        if (starts_part(word, i)) {
            visit_letters(word->data + start, i - start, visit, context);
            start = i;
        }
    }
    if (start > 0)
        visit_letters(word->data + start, word->count - start, visit, context);
    visit_letters(word->data, word->count, visit, context);
    word->count = 0;
}

void terms_each(Str text, TermVisit *visit, void *context) {
    SearchWord word = {0};
    Letter pair[2] = {0};
    while (text.len > 0) {
        Letter letter = take_letter(&text);
        if (letter.kind == KIND_MARK)
            continue;
        bool in_word = letter.kind != KIND_BREAK && letter.kind != KIND_UNSPACED;
        if (!in_word || word.count == MAX_WORD_LETTERS)
            finish_word(&word, visit, context);
        if (in_word)
            word.data[word.count++] = letter;
        pair[0] = pair[1];
        pair[1] = letter;
        if (letter.kind == KIND_UNSPACED)
            visit_letters(&letter, 1, visit, context);
        if (letter.kind == KIND_UNSPACED && pair[0].kind == KIND_UNSPACED)
            visit_letters(pair, 2, visit, context);
    }
    finish_word(&word, visit, context);
}

void terms_put_folded(Buf *out, Str text) {
    while (text.len > 0) {
        char bytes[4];
        Letter letter = take_letter(&text);
        if (letter.kind != KIND_BREAK && letter.kind != KIND_MARK)
            buf_put(out, (Str){bytes, encode_letter(letter, bytes)});
    }
}
