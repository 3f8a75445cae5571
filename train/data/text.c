/* Decoding text files, and comparing names. */
#include "train/data/text.h"

#include <string.h>
#include <uchar.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"

typedef enum { UTF8, UTF16_LITTLE, UTF16_BIG, WINDOWS_1252 } encoding;

enum { INVALID = -1, BYTE_ORDER_MARK = 0xFEFF, END_OF_DOS_FILE = 0x1A };

typedef struct {
    const unsigned char *at, *end;
} cursor;

static int32_t next_utf8(cursor *c) {
    static const int32_t SMALLEST[] = {0, 0x80, 0x800, 0x10000};
    int32_t lead = *c->at++;
    if (lead < 0x80) {
        return lead;
    }
    int more = lead >= 0xF0 ? 3 : lead >= 0xE0 ? 2 : 1;
    if (lead < 0xC0 || lead > 0xF4 || c->end - c->at < more) {
        return INVALID;
    }
    int32_t code = lead & (0x3F >> more);
    for (int i = 0; i < more; i++) {
        if ((c->at[i] & 0xC0) != 0x80) {
            return INVALID;
        }
        code = code << 6 | (c->at[i] & 0x3F);
    }
    if (code < SMALLEST[more] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) {
        return INVALID;
    }
    c->at += more;
    return code;
}

bool wki_text_is_printable(const char *text) {
    cursor c = {(const unsigned char *)text, (const unsigned char *)text + strlen(text)};
    while (c.at < c.end) {
        int32_t code = next_utf8(&c);
        if (code < ' ' || (code >= 0x7F && code < 0xA0) || code == 0xFFFE || code == 0xFFFF) {
            return false;
        }
    }
    return true;
}

static int32_t next_unit(cursor *c, bool big_endian) {
    if (c->end - c->at < 2) {
        return INVALID;
    }
    c->at += 2;
    return big_endian ? c->at[-2] << 8 | c->at[-1] : c->at[-1] << 8 | c->at[-2];
}

static int32_t next_utf16(cursor *c, bool big_endian) {
    int32_t first = next_unit(c, big_endian);
    if (first < 0xD800 || first >= 0xE000) {
        return first;
    }
    int32_t second = first < 0xDC00 ? next_unit(c, big_endian) : INVALID;
    return second >= 0xDC00 && second < 0xE000 ? 0x10000 + ((first - 0xD800) << 10) + (second - 0xDC00) : INVALID;
}

static int32_t next_code(cursor *c, encoding form) {
    /* Where Windows-1252 differs from Latin-1: the bytes from 0x80 on. */
    static const char16_t WINDOWS[] = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
    if (form == WINDOWS_1252) {
        int32_t byte = *c->at++;
        return byte >= 0x80 && byte < 0xA0 ? WINDOWS[byte - 0x80] : byte;
    }
    return form == UTF8 ? next_utf8(c) : next_utf16(c, form == UTF16_BIG);
}

/* Writes the code at `out`, and returns its size. */
static size_t put_utf8(int32_t code, char *out) {
    size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, code >>= 6) {
        out[i] = (char)(0x80 | (code & 0x3F));
    }
    out[0] = (char)(size == 1 ? code : (0xF00 >> size & 0xFF) | code);
    return size;
}

/* The one letter for a letter and a combining accent, which macOS keeps apart; 0 if there is none here. */
static int32_t compose(int32_t letter, int32_t accent) {
    static const struct {
        int32_t accent;
        const char *letters;
        const char16_t *composed;
    } ACCENTS[] = {
        {0x300, "AEIOUaeiou", u"ÀÈÌÒÙàèìòù"},
        {0x301, "ACEINOSUYZaceinosuyz", u"ÁĆÉÍŃÓŚÚÝŹáćéíńóśúýź"},
        {0x302, "AEIOUaeiou", u"ÂÊÎÔÛâêîôû"},
        {0x303, "ANOano", u"ÃÑÕãñõ"},
        {0x306, "AGag", u"ĂĞăğ"},
        {0x307, "EIZez", u"ĖİŻėż"},
        {0x308, "AEIOUYaeiouy", u"ÄËÏÖÜŸäëïöüÿ"},
        {0x30A, "AUau", u"ÅŮåů"},
        {0x30B, "OUou", u"ŐŰőű"},
        {0x30C, "CDENRSTZcdenrstz", u"ČĎĚŇŘŠŤŽčďěňřšťž"},
        {0x327, "CScs", u"ÇŞçş"},
        {0x328, "AEae", u"ĄĘąę"},
    };
    for (size_t i = 0; accent >= 0x300 && letter > 0 && letter < 0x80 && i < sizeof ACCENTS / sizeof ACCENTS[0]; i++) {
        const char *found = ACCENTS[i].accent == accent ? strchr(ACCENTS[i].letters, letter) : NULL;
        if (found) {
            return ACCENTS[i].composed[found - ACCENTS[i].letters];
        }
    }
    return 0;
}

/* Writes the text at `out`, unless that is NULL, and returns its size. It stops short, with the cursor on it, at a NUL
 * or at what the encoding does not allow. */
static size_t transcode(cursor *c, encoding form, char *out) {
    size_t size = 0;
    for (int32_t previous = 0; c->at < c->end;) {
        cursor before = *c;
        int32_t code = next_code(c, form);
        if (code <= 0) {
            *c = before;
            break;
        }
        int32_t written = code == '\r' ? '\n' : code == 0xA0 || code == 0x202F ? ' ' : code;
        int32_t composed = compose(previous, code);
        if (composed) {
            written = composed;
            size--;
        }
        if (code != BYTE_ORDER_MARK && !(code == '\n' && previous == '\r') &&
            !(code == END_OF_DOS_FILE && c->at == c->end)) {
            size += put_utf8(written, out ? out + size : (char[4]){0});
        }
        previous = code;
    }
    return size;
}

/* With no byte-order mark, UTF-16 shows by the zero halves of its first line's end, digits and separators. */
static encoding guess_encoding(const wki_data_file *source) {
    enum { SAMPLE_SIZE = 4096, SHARE = 16 };
    if (wki_data_file_starts_with(source, "\xFF\xFE", 2) || wki_data_file_starts_with(source, "\xFE\xFF", 2)) {
        return source->memory[0] == 0xFF ? UTF16_LITTLE : UTF16_BIG;
    }
    size_t size = source->size < SAMPLE_SIZE ? source->size : SAMPLE_SIZE;
    size_t zeros[2] = {0, 0};
    for (size_t i = 0; i < size; i++) {
        zeros[i % 2] += source->memory[i] == 0;
    }
    return zeros[0] + zeros[1] <= size / SHARE ? UTF8 : zeros[1] > zeros[0] ? UTF16_LITTLE : UTF16_BIG;
}

char *wki_text_decode(const wki_data_file *source) {
    if (wki_data_file_starts_with(source, "PK\3\4", 4) || wki_data_file_starts_with(source, "\xD0\xCF\x11\xE0", 4)) {
        wki_fail(WK_ERROR_FORMAT, "'%s' is a workbook or an archive, not text. Save the sheet as CSV", source->path);
        return NULL;
    }
    const cursor whole = {source->memory, source->memory + source->size};
    encoding form = guess_encoding(source);
    cursor c = whole;
    size_t size = transcode(&c, form, NULL);
    if (c.at < c.end && form == UTF8 && !wki_data_file_starts_with(source, "\xEF\xBB\xBF", 3)) {
        c = whole;
        form = WINDOWS_1252;
        size = transcode(&c, form, NULL);
    }
    if (c.at < c.end) {
        wki_fail(WK_ERROR_FORMAT, "'%s' is damaged or not text: byte %zu is a NUL or no character. Save it as UTF-8",
                 source->path, (size_t)(c.at - whole.at));
        return NULL;
    }
    char *text = wki_alloc(size + 1);
    if (text) {
        c = whole;
        text[transcode(&c, form, text)] = '\0';
    }
    return text;
}

/* For the Latin, Greek and Cyrillic alphabets. */
static int32_t small_letter(int32_t code) {
    static const struct {
        int32_t first, last, step, shift;
    } CAPITALS[] = {
        {'A', 'Z', 1, 32},     {0xC0, 0xD6, 1, 32},   {0xD8, 0xDE, 1, 32},   {0x100, 0x136, 2, 1},
        {0x139, 0x147, 2, 1},  {0x14A, 0x176, 2, 1},  {0x179, 0x17D, 2, 1},  {0x386, 0x386, 1, 38},
        {0x388, 0x38A, 1, 37}, {0x38C, 0x38C, 1, 64}, {0x38E, 0x38F, 1, 63}, {0x391, 0x3AB, 1, 32},
        {0x3C2, 0x3C2, 1, 1},  {0x400, 0x40F, 1, 80}, {0x410, 0x42F, 1, 32},
    };
    for (size_t i = 0; i < sizeof CAPITALS / sizeof CAPITALS[0] && code >= CAPITALS[i].first; i++) {
        if (code <= CAPITALS[i].last && (code - CAPITALS[i].first) % CAPITALS[i].step == 0) {
            return code + CAPITALS[i].shift;
        }
    }
    return code;
}

void wki_text_fold(const char *name, char *folded) {
    cursor c = {(const unsigned char *)name, (const unsigned char *)name + strlen(name)};
    for (int32_t previous = 0; c.at < c.end;) {
        int32_t code = next_utf8(&c);
        int32_t composed = compose(previous, code);
        if (composed) {
            folded--;
            code = composed;
        }
        if (code == INVALID) {
            *folded++ = (char)c.at[-1];
        } else if (code == u'ß') { /* whose capital is SS */
            *folded++ = 's';
            *folded++ = 's';
        } else if (code >= 0x80 || !strchr(" \t\n_-", code)) {
            folded += put_utf8(small_letter(code), folded);
        }
        previous = code;
    }
    *folded = '\0';
}

bool wki_text_is_one_of(const char *text, const char *const *words) {
    for (; *words; words++) {
        size_t i = 0;
        while ((*words)[i] && small_letter((unsigned char)text[i]) == (*words)[i]) {
            i++;
        }
        if (!(*words)[i] && !text[i]) {
            return true;
        }
    }
    return false;
}
