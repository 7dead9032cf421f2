#include "guest-agent/files/names.h"

#include <stdlib.h>

#include "lib/allocate.h"
#include "lib/text.h"
#include "lib/utf8.h"

#define MARK "\uFFFD"
#define CHARACTER_BYTES_MAX 4

/* The byte that the text begins with, if that is in its shown form; or zero. */
static unsigned char shown_byte(const char *text) {
    const char *digits = after_prefix(text, MARK);
    if (!digits || strspn(digits, "0123456789ABCDEF") < 2 || digits[0] < '8')
        return 0;
    return strtoul((char[]){digits[0], digits[1], '\0'}, NULL, 16);
}

/* Zero if the text begins with no character. */
static size_t character_size(const char *text) {
    for (size_t size = 1; size <= CHARACTER_BYTES_MAX && text[size - 1]; size++)
        if (utf8_is_valid(text, size))
            return size;
    return 0;
}

json_t *name_to_text(const char *name) {
    AUTO_BUFFER struct buffer text = {0};
    while (*name) {
        size_t size = shown_byte(name) ? 0 : character_size(name);
        if (size > 0)
            buffer_append(&text, name, size);
        else
            buffer_printf(&text, MARK "%02X", (unsigned char)*name);
        name += size ?: 1;
    }
    return json_stringn(text.data ?: "", text.size);
}

char *name_from_text(const char *text) {
    char *name = copy_string(text), *end = name;
    for (; *text; end++) {
        unsigned char byte = shown_byte(text);
        *end = (char)(byte ?: *text);
        text += byte ? strlen(MARK "00") : 1;
    }
    *end = '\0';
    return name;
}

/* A static program has no iconv. */
char *name_from_code_page_437(const char *name) {
    static const char upper_half[] = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒ"
                                     "áíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐"
                                     "└┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀"
                                     "αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u00a0";
    AUTO_BUFFER struct buffer text = {0};
    for (; *name; name++) {
        const char *character = *name & 0x80 ? upper_half : name;
        for (int i = 0x80; i < (unsigned char)*name; i++)
            character += character_size(character);
        buffer_printf(&text, "%.*s", (int)character_size(character), character);
    }
    return copy_string(text.data ?: "");
}
