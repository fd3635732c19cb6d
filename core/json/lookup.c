#include "json/lookup.h"

static trb_json_reader enter(trb_text value, trb_json_kind kind) {
    trb_json_reader reader = trb_json_open(value.data ? value : TRB_TEXT(""));
    if (trb_json_read(&reader).kind != kind) reader.problem = "it is of another type";
    return reader;
}

static trb_text take_value(trb_json_reader *reader) {
    const char *start = reader->at;
    trb_json_skip(reader, trb_json_read(reader));
    return reader->problem ? TRB_NO_TEXT : trb_text_trim(trb_text_between(start, reader->at));
}

bool trb_json_is_valid(trb_text json) {
    trb_json_reader reader = trb_json_open(json);
    return take_value(&reader).data && trb_json_close(&reader);
}

trb_text trb_json_member(trb_text object, const char *name) {
    trb_json_reader reader = enter(object, TRB_JSON_OBJECT);
    for (trb_text found; trb_json_next_member(&reader, &found);) {
        trb_text value = take_value(&reader);
        if (trb_text_equal(found, trb_text_of(name))) return value;
    }
    return TRB_NO_TEXT;
}

trb_json_reader trb_json_elements(trb_text array) { return enter(array, TRB_JSON_ARRAY); }

bool trb_json_take(trb_json_reader *list, trb_text *element) {
    *element = trb_json_next_element(list) ? take_value(list) : TRB_NO_TEXT;
    return element->data != NULL;
}

size_t trb_json_count(trb_text array) {
    size_t count = 0;
    trb_text element;
    for (trb_json_reader list = trb_json_elements(array); trb_json_take(&list, &element);) count++;
    return count;
}

int64_t trb_json_natural(trb_text value, int64_t otherwise) {
    int64_t number;
    return trb_text_to_natural(value, &number) ? number : otherwise;
}

trb_text trb_json_text(trb_text value, trb_buffer *out) {
    if (value.size < 2 || value.data[0] != '"') return TRB_TEXT("");
    size_t size;
    char *room = trb_buffer_reserve(out, value.size);
    if (!room || trb_json_unescape((trb_text){value.data + 1, value.size - 2}, room, &size))
        return TRB_TEXT("");
    out->size += size;
    return (trb_text){room, size};
}
